#!/usr/bin/env bash
# Run the tests against real MinIO, HDFS, YARN, Delta Lake and Kafka. Arguments go to pytest.
# It needs Maven and micromamba, and keeps what it fetches in ACU_SPARK_COMPONENTS.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
mkdir -p "${ACU_SPARK_COMPONENTS:=.components}"
ACU_SPARK_COMPONENTS=$(cd "$ACU_SPARK_COMPONENTS" && pwd)
export ACU_SPARK_COMPONENTS
export ACU_SPARK_VENV=$ACU_SPARK_COMPONENTS/venv
source scripts/setup.sh
POM=tests/components/pom.xml

fetch_spark() {
  local version
  version=$(sed -n 's|.*<spark.version>\(.*\)</spark.version>|\1|p' "$POM")
  export PIP_CONSTRAINT=$ACU_SPARK_COMPONENTS/pins.txt
  grep -qsx "pyspark==$version" "$PIP_CONSTRAINT" || rm -rf "$VENV"
  echo "pyspark==$version" >"$PIP_CONSTRAINT"
  set_up spark,test
  set_up spark # as ./spark-submit.sh will ask
  # Without the package, checkouts can share the environment, and executors need the zip.
  python -m pip uninstall -qq -y acu-spark
}

fetch_jars() {
  local jars=$ACU_SPARK_COMPONENTS/jars profile
  cmp -s "$POM" "$jars/pom.xml" && return
  command -v mvn >/dev/null || fail "Maven is needed, to fetch the components' jars."
  rm -rf "$jars"
  for profile in $(sed -n 's|.*<id>\(.*\)</id>|\1|p' "$POM"); do
    echo "Fetching the jars of $profile." >&2
    mvn -B -q -f "$POM" -P "$profile" -DoutputDirectory="$jars/$profile" \
      org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
  done
  cp "$POM" "$jars/pom.xml"
}

fetch_minio() {
  local minio=$ACU_SPARK_COMPONENTS/minio
  [ -x "$minio/bin/minio" ] && return
  command -v micromamba >/dev/null || fail "micromamba is needed, to fetch MinIO."
  micromamba create -q -y -p "$minio" --override-channels -c conda-forge minio-server minio-client
}

fetch_spark
fetch_jars
fetch_minio
PYTHONPATH=$ROOT exec python -m pytest -o testpaths=tests/components "$@"
