"""Real Spark servers on loopback, and the processes that they run in."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyspark

from acu_spark.spark import jvm

SPARK_HOME = Path(pyspark.__file__).parent
CARDS = ("3", "5")  # made-up GPU addresses, one for each worker
# Not even root can write a home that is no folder. None takes a variable out of the environment.
NO_HOME = {"HOME": os.devnull, "XDG_CACHE_HOME": None, "NUMBA_CACHE_DIR": None}
# These JVMs end before the optimising compiler or the checks of Spark's classes repay their time.
QUICK_START = (
    f"{' '.join(jvm.QUICK_COMPILER)} -XX:+UnlockDiagnosticVMOptions -XX:-PrintWarnings "
    "-XX:-BytecodeVerificationRemote"
)


def environment(**changes):
    spark = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_HOME": str(SPARK_HOME),
        "JAVA_TOOL_OPTIONS": QUICK_START,
    }
    variables = os.environ | spark | changes
    return {name: str(value) for name, value in variables.items() if value is not None}


def conf(settings):
    """Spark settings as spark-submit's options."""
    return [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@dataclass(frozen=True)
class Program:
    """A running program, which leads a process group."""

    process: subprocess.Popen
    log: Path

    def send(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def tail(self):
        return f"The end of {self.log}:\n{self.log.read_text(errors='replace')[-6000:]}"

    def wait_for(self, condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not condition():
            assert self.process.poll() is None, self.tail()
            assert time.monotonic() < deadline, self.tail()
            time.sleep(0.2)

    def finish(self, seconds=1800):
        """Wait for a good exit, and return what the program printed."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        assert self.process.returncode == 0, self.tail()
        return self.log.read_text(errors="replace")


@contextmanager
def running(words, log, cwd=None, **variables):
    """Start a program, by default in its log's folder. Its whole group is killed afterwards."""
    with open(log, "w") as output:
        process = subprocess.Popen(
            [str(word) for word in words],
            cwd=cwd or log.parent,
            env=environment(**variables),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    program = Program(process, log)
    try:
        yield program
    finally:
        program.send(signal.SIGKILL)
        process.wait()


def run(words, log, **options):
    with running(words, log, **options) as program:
        return program.finish()


def _answers(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(words, log, port, **variables):
    """Run a server, from when its port answers."""
    with running(words, log, **variables) as server:
        server.wait_for(lambda: _answers(port))
        yield server


@contextmanager
def connect_server(folder):
    port = free_port()
    settings = {
        "spark.master": "local[2]",
        "spark.connect.grpc.binding.port": port,
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 4,
    }
    main = ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    words = [SPARK_HOME / "bin/spark-submit", *conf(settings), *main]
    with serving(words, folder / "connect.log", port):
        yield f"sc://127.0.0.1:{port}"


@dataclass(frozen=True)
class Worker:
    program: Program
    work: Path  # holds a folder for each application, with one for each executor in it


def _daemon(kind, port):
    name = f"org.apache.spark.deploy.{kind.lower()}.{kind}"
    address = ["--host", "127.0.0.1", "--port", port, "--webui-port", 0]
    return [SPARK_HOME / "bin/spark-class", name, *address]


@contextmanager
def _worker(folder, url, card):
    script = folder / f"find-{card}.sh"
    script.write_text(f"""#!/bin/sh\necho '{{"name": "gpu", "addresses": ["{card}"]}}'\n""")
    script.chmod(0o755)
    gpu = "-Dspark.worker.resource.gpu"
    variables = NO_HOME | {
        "SPARK_WORKER_OPTS": f"{gpu}.amount=1 {gpu}.discoveryScript={script}",
        "SPARK_LOCAL_DIRS": folder / f"local-{card}",
        "PYTHONPATH": None,
    }
    port = free_port()
    work = folder / f"work-{card}"
    words = [*_daemon("Worker", port), "--cores", 1, "--memory", "2g", "--work-dir", work, url]
    with serving(words, folder / f"worker-{card}.log", port, **variables) as program:
        yield Worker(program, work)


@contextmanager
def standalone(folder):
    """A master and two workers of one core, with no writable home. Yields its URL and workers."""
    port = free_port()
    url = f"spark://127.0.0.1:{port}"
    master = serving(
        _daemon("Master", port),
        folder / "master.log",
        port,
        SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false",
    )
    with master, ExitStack() as stack:
        yield url, [stack.enter_context(_worker(folder, url, card)) for card in CARDS]
