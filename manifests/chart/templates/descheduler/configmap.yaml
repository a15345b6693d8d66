{{- if .Values.descheduler.enabled }}
{{- $half := set (pick . "Values" "Release" "Chart") "Component" "descheduler" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "lifeboat.metadata" $half | nindent 2 }}
data:
  policy.yaml: |
    {{- include "lifeboat.descheduler.config" $half | nindent 4 }}
{{- end }}
