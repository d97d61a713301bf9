"""Real Spark servers on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyspark

SPARK_HOME = Path(pyspark.__file__).parent
CARDS = ("3", "5")  # made-up GPU addresses, one for each worker


def environment(**more):
    return (
        os.environ
        | {
            "SPARK_LOCAL_IP": "127.0.0.1",
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_HOME": str(SPARK_HOME),
        }
        | more
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(program, folder, port, **more):
    """Run a server in a process group of its own, from when its port answers."""
    with open(folder / f"server-{port}.log", "w") as log:
        process = subprocess.Popen(
            program,
            cwd=folder,
            env=environment(**more),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        for _ in range(600):
            assert process.poll() is None, Path(log.name).read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def connect_server(folder):
    port = free_port()
    settings = [
        f"spark.connect.grpc.binding.port={port}",
        "spark.connect.grpc.binding.address=127.0.0.1",
        "spark.ui.enabled=false",
        "spark.sql.shuffle.partitions=4",
    ]
    program = [
        SPARK_HOME / "bin/spark-submit",
        "--master",
        "local[2]",
        *(word for one in settings for word in ("--conf", one)),
    ]
    with serving(
        [
            *program,
            "--class",
            "org.apache.spark.sql.connect.service.SparkConnectServer",
            "spark-internal",
        ],
        folder,
        port,
    ):
        yield f"sc://127.0.0.1:{port}"


@contextmanager
def standalone(folder):
    """A master and two workers of one core. Yields its URL and the workers' processes."""

    def daemon(kind, port, *more):
        name = f"org.apache.spark.deploy.{kind.lower()}.{kind}"
        return [
            SPARK_HOME / "bin/spark-class",
            name,
            "--host",
            "127.0.0.1",
            "--port",
            str(port),
            "--webui-port",
            "0",
            *more,
        ]

    with ExitStack() as stack:
        url, workers = f"spark://127.0.0.1:{(port := free_port())}", []
        stack.enter_context(
            serving(
                daemon("Master", port),
                folder,
                port,
                SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false",
            )
        )
        for card in CARDS:
            (script := folder / f"find-{card}.sh").write_text(
                f"""#!/bin/sh\necho '{{"name": "gpu", "addresses": ["{card}"]}}'\n"""
            )
            script.chmod(0o755)
            options = (
                "-Dspark.worker.resource.gpu.amount=1 "
                f"-Dspark.worker.resource.gpu.discoveryScript={script}"
            )
            program = daemon(
                "Worker",
                (port := free_port()),
                "--cores",
                "1",
                "--memory",
                "2g",
                "--work-dir",
                folder / card,
                url,
            )
            workers.append(
                stack.enter_context(serving(program, folder, port, SPARK_WORKER_OPTS=options))
            )
        yield url, workers
