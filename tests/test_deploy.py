"""The Databricks and EMR recipes, checked offline against the SDKs' own schemas."""

import json
import os
import subprocess
from pathlib import Path

import botocore.session
import pytest
import yaml
from botocore.validate import validate_parameters
from databricks.sdk.service.jobs import JobSettings

from acu_spark import cli

ROOT = Path(__file__).parents[1]
BUNDLE = yaml.safe_load((ROOT / "deploy/databricks.yml").read_text())


@pytest.mark.parametrize("name", ["condense_serverless", "condense_gpu"])
def test_databricks_jobs_hold_only_what_the_sdk_knows(name):
    job = BUNDLE["resources"]["jobs"][name]
    settings = JobSettings.from_dict(job)
    assert settings.as_dict() == job  # An unknown key or value would be dropped.
    assert cli.parse(settings.tasks[0].python_wheel_task.parameters)[0] == "condense"


def test_each_databricks_deployment_gives_the_wheel_a_new_version():
    [artifact] = BUNDLE["artifacts"].values()
    assert artifact["type"] == "whl"  # The only type whose version Databricks can change.
    assert artifact["dynamic_version"] is True


@pytest.mark.parametrize(
    ("file", "service", "operation"),
    [("emr-ec2", "emr", "RunJobFlow"), ("emr-serverless", "emr-serverless", "StartJobRun")],
)
def test_emr_requests_are_valid(file, service, operation):
    request = json.loads((ROOT / f"deploy/{file}.json").read_text())
    shape = (
        botocore.session.Session().get_service_model(service).operation_model(operation).input_shape
    )
    validate_parameters(
        request if service == "emr" else request | {"clientToken": "made by the client"}, shape
    )
    words = (
        request["Steps"][0]["HadoopJarStep"]["Args"][2:]
        if service == "emr"
        else request["jobDriver"]["sparkSubmit"]["entryPointArguments"]
    )
    assert cli.parse(["condense", *words])[1].keep == 7


def test_the_discovery_script_lists_the_cards(tmp_path):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 0; echo 1\n")
    tool.chmod(0o755)
    found = subprocess.check_output(
        ROOT / "conf/find-gpus.sh", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    )
    assert json.loads(found) == {"name": "gpu", "addresses": ["0", "1"]}
