"""Kernels run from an archive with no writable home, and are cached where that is safe."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import acu_spark

PROGRAM = """
import numpy as np
from acu_spark.device import cpu_top
assert cpu_top._ordered(np.int64(-1)) == -2**31
print(sum(cpu_top._ordered.stats.cache_hits.values()), cpu_top.__file__)
"""


def archive(path):
    package = Path(acu_spark.__file__).parent
    with zipfile.ZipFile(path, "w") as file:
        for source in package.rglob("*.py"):
            file.write(source, source.relative_to(package.parent))
    return path


def cache_hits(package, temporary):
    settings = {"PYTHONPATH": str(package), "HOME": os.devnull, "TMPDIR": str(temporary)}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=settings, cwd=temporary, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    hits, file = done.stdout.split(maxsplit=1)
    assert file.startswith(str(package))
    return int(hits)


def test_a_zip_and_a_wheel_share_a_temporary_cache(tmp_path):
    assert cache_hits(archive(tmp_path / "package.zip"), tmp_path) == 0
    assert cache_hits(archive(tmp_path / "package.whl"), tmp_path) == 1


def test_a_folder_that_others_can_write_is_not_used(tmp_path):
    shared = tmp_path / f"acu-spark-kernels-{os.getuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    assert cache_hits(archive(tmp_path / "package.zip"), tmp_path) == 0
    assert not list(shared.iterdir())
