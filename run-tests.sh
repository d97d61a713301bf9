#!/usr/bin/env bash
# Set up whatever is missing, then run the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/scripts/setup.sh"
set_up spark,test
cd "$ROOT"
exec python -m pytest "$@"
