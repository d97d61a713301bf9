"""Paths and names, as Spark must be given them."""

import re

from acu_spark.storage import files


def spark_path(path: str, glob: bool = True) -> str:
    """A path that Spark neither takes for a glob nor resolves against HDFS.

    Readers expand globs and writers do not, so for a writer `glob` is False.
    """
    literal = re.sub(r"[\\{}\[\]*?]", r"\\\g<0>", path) if glob else path
    if path.startswith("/dbfs/"):
        return "dbfs:" + literal.removeprefix("/dbfs")
    return (
        f"file://{literal}"
        if files.is_local(path) and not path.startswith("/Volumes/")
        else literal
    )


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
