#!/usr/bin/env bash
# Set up whatever is missing, then run a job:  ./spark-submit.sh jobs/condense.py [OPTIONS]
# spark-submit's own options, such as --master and --conf, are passed through.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/scripts/setup.sh"
set_up spark
exec python -m acu_spark.spark.submit "$@"
