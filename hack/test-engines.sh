#!/usr/bin/env bash
# Usage: hack/test-engines.sh [FLAGS]
#
# Installs Flink, Spark and, if need be, Java 17 into .cache/engines/, and kills
# nodes under them. The flags are those of test/engines; --help lists them.
set -euo pipefail
cd "$(dirname "$0")/.."
. hack/env.sh

flink=apache-flink-libraries=2.2.0
spark=pyspark=4.1.2
cache=$PWD/.cache/engines

# Usage: conda_install DIR [OPTION] PACKAGE...
conda_install() {
  local dir=$1
  shift
  [[ -f $dir/installed && $(<"$dir/installed") == "$*" ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "Flink, Spark and Java come from conda-forge: install micromamba, and run this again." >&2
    exit 1
  fi
  echo "Installing $* into $dir, once." >&2
  rm -rf "$dir"
  micromamba create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "$@"
  echo "$*" >"$dir/installed"
}

# Only the jars are needed, not Python.
conda_install "$cache/packages" --no-deps "$flink" "$spark"
package_dir() { find "$cache/packages" -maxdepth 4 -type d -name "$1" -print -quit; }
FLINK_HOME=$(package_dir pyflink)
SPARK_HOME=$(package_dir pyspark)

java=java
if [[ -n ${JAVA_HOME:-} ]]; then java=$JAVA_HOME/bin/java; fi
JAVA_HOME=$("$java" -XshowSettings:properties -version 2>&1 | sed -n 's/^ *java.home = //p') || true
if [[ $("$JAVA_HOME/bin/javac" -version 2>&1) != *"javac 17."* ]]; then
  conda_install "$cache/java" openjdk=17
  JAVA_HOME=$cache/java/lib/jvm
fi

# Usage: build_job CLASS JAR_DIR
build_job() {
  local source=test/engines/jobs/$1.java classes=$cache/jobs/$1
  [[ $classes.jar -nt $source ]] && return
  rm -rf "$classes"
  "$JAVA_HOME/bin/javac" -proc:none -cp "$2/*" -d "$classes" "$source"
  "$JAVA_HOME/bin/jar" --create --file "$classes.jar" --main-class "$1" -C "$classes" .
}
build_job FlinkJob "$FLINK_HOME/lib"
build_job SparkJob "$SPARK_HOME/jars"

hack/build.sh tool helm
go build -o .cache/bin/engines ./test/engines
export JAVA_HOME FLINK_HOME SPARK_HOME
JOB_DIR=$cache/jobs exec .cache/bin/engines "$@"
