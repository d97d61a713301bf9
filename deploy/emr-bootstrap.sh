#!/usr/bin/env bash
# An EMR bootstrap action: installs the wheel at the S3 URI $1, and the packages named after it.
set -euo pipefail
aws s3 cp "$1" /tmp/
sudo dnf install -y -q python3.11
sudo python3.11 -m venv /opt/acu-spark
sudo /opt/acu-spark/bin/pip install -q "/tmp/$(basename "$1")" "pandas<3" "${@:2}"
# YARN isolates GPUs with the devices cgroup, which must be mounted where it can write.
sudo mkdir -p /acu-cgroup/devices
sudo mount -t cgroup -o devices acu-devices /acu-cgroup/devices
sudo chmod a+rwx -R /acu-cgroup
