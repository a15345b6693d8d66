{{- if .Values.grafanaDashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lifeboat.labels" . | nindent 4 }}
    {{- merge (dict) (.Values.grafanaDashboard.additionalLabels | default dict) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  lifeboat.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
