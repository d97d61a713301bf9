"""Import pyspark from where its bytecode is cached."""

import sys
from pathlib import Path


def skip_bundled_archives() -> None:
    """A pyspark from pip puts zipped copies of itself and of py4j first on the path. Python
    compiles those anew in each process, which takes longer than a small job's first task."""
    folders = [Path(entry, "pyspark") for entry in sys.path if Path(entry, "py4j").is_dir()]
    sys.path[:] = [entry for entry in sys.path if not any(map(Path(entry).is_relative_to, folders))]
