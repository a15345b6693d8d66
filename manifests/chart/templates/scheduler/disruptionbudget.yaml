{{- if and .Values.scheduler.enabled .Values.scheduler.replacesDefault }}
{{- $half := set (pick . "Values" "Release" "Chart") "Component" "scheduler" }}
{{- if lt (int .Values.scheduler.replicas) 2 }}
{{- fail "scheduler.replacesDefault needs scheduler.replicas of at least 2: only a running replica can place the next one" }}
{{- end }}
# Only a running replica can place the next one, so a drain may not take the last.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "lifeboat.metadata" $half | nindent 2 }}
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "lifeboat.selectorLabels" $half | nindent 6 }}
{{- end }}
