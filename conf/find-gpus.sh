#!/usr/bin/env bash
# Spark's GPU discovery script: prints this machine's cards as a ResourceInformation.
set -euo pipefail
cards=$(nvidia-smi --query-gpu=index --format=csv,noheader | sed 's/.*/"&"/' | paste -sd, -)
echo "{\"name\": \"gpu\", \"addresses\": [$cards]}"
