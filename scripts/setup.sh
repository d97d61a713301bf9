# Sourced by the scripts that must work on a fresh machine. `set_up EXTRAS` makes the Python
# environment in .venv and finds or installs Java. It does nothing that is already done.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=${ACU_SPARK_VENV:-$ROOT/.venv}

fail() {
  echo "acu-spark: $1" >&2
  exit 1
}

apt_install() {
  local root=()
  command -v apt-get >/dev/null || return 1
  [ "$(id -u)" = 0 ] || root=(sudo)
  ${root[@]+"${root[@]}"} sh -c 'apt-get update -qq && apt-get install -y -qq "$@"' sh "$@" >&2
}

make_venv() {
  local python
  for python in python3 python3.12 python3.11 python3.13; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || continue
    "$python" -c 'import ensurepip' 2>/dev/null || apt_install python3-venv || continue
    "$python" -m venv "$VENV" && return
  done
  fail "Python 3.11 or later is needed, with its venv module."
}

set_up_python() {
  local stamp="$VENV/installed-$1"
  cmp -s "$ROOT/pyproject.toml" "$stamp" && return
  echo "Installing acu-spark[$1] into $VENV. This takes a minute or two, once." >&2
  [ -x "$VENV/bin/pip" ] || make_venv
  "$VENV/bin/python" -m pip install -q -e "$ROOT[$1]" >&2
  cp "$ROOT/pyproject.toml" "$stamp"
}

# Spark 4 runs on Java 17 and 21. Spark 3.5 needs 17, so that is looked for first.
find_java() {
  local on_path version home
  on_path=$(command -v java) && on_path=$(dirname "$(dirname "$(readlink -f "$on_path")")")
  for version in 17 21; do
    for home in "${JAVA_HOME:-}" "$on_path" "$ROOT/.java/lib/jvm" /usr/lib/jvm/* \
      /Library/Java/JavaVirtualMachines/*/Contents/Home; do
      if [ -x "$home/bin/java" ] && grep -qs "^JAVA_VERSION=\"$version[.\"]" "$home/release"; then
        export JAVA_HOME=$home
        return
      fi
    done
  done
  return 1
}

install_java() {
  local tool
  echo "Installing OpenJDK 17." >&2
  for tool in micromamba mamba conda; do
    command -v "$tool" >/dev/null &&
      "$tool" create -q -y -p "$ROOT/.java" --override-channels -c conda-forge openjdk=17 >&2 && return
  done
  apt_install openjdk-17-jre-headless || apt_install openjdk-21-jre-headless
}

set_up() {
  set_up_python "$1"
  find_java || { install_java && find_java; } || fail "Java 17 is needed. Install it, or set JAVA_HOME."
  export PATH="$VENV/bin:$PATH"
}
