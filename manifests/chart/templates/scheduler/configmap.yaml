{{- if .Values.scheduler.enabled }}
{{- $half := set (pick . "Values" "Release" "Chart") "Component" "scheduler" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "lifeboat.metadata" $half | nindent 2 }}
data:
  config.yaml: |
    {{- include "lifeboat.scheduler.config" $half | nindent 4 }}
{{- end }}
