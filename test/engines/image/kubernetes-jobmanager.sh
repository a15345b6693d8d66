#!/usr/bin/env bash
# Stands in for the script of this name in Flink's image.
exec "$JAVA_HOME/bin/java" "@$IMAGE_DIR/flink.options" -cp "$FLINK_HOME/lib/*" \
  -Xmx512m -Dlog4j.configurationFile="$IMAGE_DIR/log4j2.properties" \
  org.apache.flink.kubernetes.entrypoint.KubernetesApplicationClusterEntrypoint "$@"
