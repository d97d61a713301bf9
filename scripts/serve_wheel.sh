#!/usr/bin/env bash
# Install the wheel in a clean environment without pyspark, and serve from there through MLflow and
# the FastAPI example, during a retrain and a rollback. The argument is a file of ratings.
# Training uses the acu-spark on the PATH, or else the one that this sets up in .venv.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
command -v acu-spark >/dev/null || set_up spark
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT

python -m pip wheel -q --no-deps -w "$WORK" "$ROOT"
python -m venv "$WORK/venv"
"$WORK/venv/bin/pip" install -q --no-compile "$(echo "$WORK"/*.whl)[mlflow,examples]"
TRAINER=$(command -v python)
export MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=true
PATH=$WORK/venv/bin:$PATH env -u PYTHONPATH python "$ROOT/scripts/serve_wheel.py" "$TRAINER" "$WORK" "$@"
