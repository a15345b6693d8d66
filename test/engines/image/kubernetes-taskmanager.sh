#!/usr/bin/env bash
# Stands in for the script of this name in Flink's image. Flink insists on a
# fixed port in the pod's spec, but here all TaskManagers share one address.
read -ra memory <<<"$FLINK_TM_JVM_MEM_OPTS"
exec "$JAVA_HOME/bin/java" "@$IMAGE_DIR/flink.options" -cp "$FLINK_HOME/lib/*" \
  "${memory[@]}" -Dlog4j.configurationFile="$IMAGE_DIR/log4j2.properties" \
  org.apache.flink.kubernetes.taskmanager.KubernetesTaskExecutorRunner \
  --configDir "$FLINK_CONF_DIR" "$@" -Dtaskmanager.rpc.port=0
