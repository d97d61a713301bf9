"""What scripts/components.sh has fetched."""

import os
from pathlib import Path

from tests.clusters.servers import SPARK_HOME

CACHE = Path(os.environ["ACU_SPARK_COMPONENTS"])
JAVA = Path(os.environ["JAVA_HOME"], "bin/java")
MINIO = CACHE / "minio/bin"


def class_path(*profiles):
    """The jars of these profiles of pom.xml."""
    return os.pathsep.join(f"{CACHE}/jars/{profile}/*" for profile in profiles)


def spark_class_path(*profiles):
    """Spark's own jars come first, so that a profile's older copies of them are never loaded."""
    return os.pathsep.join([f"{SPARK_HOME}/jars/*", class_path(*profiles)])
