"""Spark settings for one machine."""

import os
import re
import shutil
from pathlib import Path

from acu_spark.errors import AcuError
from acu_spark.spark import jvm

GIB = 1 << 30
LOGGING = Path(__file__).absolute().with_name("log4j2.properties")
JAVA_LOGGING = f"-Dlog4j2.configurationFile={LOGGING.as_uri()}"
QUIET = {
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.defaultJavaOptions": JAVA_LOGGING,
}
ENVIRONMENT = {
    "SPARK_LOCAL_IP": "127.0.0.1",  # Nothing outside the machine needs to connect.
    # The JVM frees each Arrow batch. With these, glibc keeps the pages for the next one.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(GIB // 4),
    "MALLOC_TRIM_THRESHOLD_": str(GIB // 4),
}


def _memory() -> int:
    """The machine's memory, or a container's share of it."""
    total, limit = (
        os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        Path("/sys/fs/cgroup/memory.max"),
    )
    share = limit.read_text().strip() if limit.exists() else ""
    return min(total, int(share)) if share.isdecimal() else total


def sized(configured: dict[str, str], ratings: str | None) -> dict[str, str]:
    """A task for each core that has a GiB. Most memory is left to Python."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    heap = min(max(_memory() // 8 // GIB, 1), 2 + cores // 2)
    tasks = max(min(cores, _memory() // GIB - heap - 1), 1)
    java = jvm.options(configured.values(), ratings)
    return {
        "spark.master": f"local[{tasks}]",
        "spark.driver.memory": f"{heap}g",
        "spark.driver.defaultJavaOptions": f"{JAVA_LOGGING} {java}",
        "spark.python.daemon.module": "acu_spark.spark.daemon",
        "spark.shuffle.compress": "false",  # Packed blocks hardly shrink.
        "spark.shuffle.sort.bypassMergeThreshold": "0",  # The bypass writes each byte twice.
        "spark.shuffle.checksum.algorithm": "CRC32",  # The processor has instructions for it.
        "spark.shuffle.file.buffer": "1m",
        "spark.buffer.size": str(1 << 20),  # between the JVM and a Python worker
        "spark.buffer.pageSize": "4m",
        "spark.sql.adaptive.enabled": "false",  # Steps set their own numbers of tasks.
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "10000",
        "spark.python.unix.domain.socket.enabled": "true",
        "spark.sql.shuffle.partitions": str(2 * tasks),
        "spark.ui.enabled": "false",
    }


def properties(path: str | None = None) -> dict[str, str]:
    """The settings in a properties file, or else in the installation's spark-defaults.conf."""
    home = os.environ.get("SPARK_HOME", os.devnull)
    file = Path(path or f"{os.environ.get('SPARK_CONF_DIR', f'{home}/conf')}/spark-defaults.conf")
    return dict(
        re.findall(
            r"(?m)^\s*(spark\.[^\s=]+)[ \t=]+(.*?)\s*$", file.read_text() if file.is_file() else ""
        )
    )


def require_java() -> None:
    if "JAVA_HOME" not in os.environ and not shutil.which("java"):
        raise AcuError("Spark needs Java 17. Install it, or run ./spark-submit.sh, which does.")
