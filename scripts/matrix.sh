#!/usr/bin/env bash
# Run the tests on the newest Spark, and on Spark 3.5 with the libraries of Databricks 16.4 LTS.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
./run-tests.sh -q "$@"
export ACU_SPARK_VENV=$PWD/.venv-spark35
mkdir -p "$ACU_SPARK_VENV"
export PIP_CONSTRAINT=$ACU_SPARK_VENV/pins.txt
printf '%s\n' 'pyspark==3.5.*' 'numpy==1.26.4' 'pandas==1.5.3' 'pyarrow==15.*' >"$PIP_CONSTRAINT"
./run-tests.sh -q "$@"
