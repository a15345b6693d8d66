{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "lifeboat.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.additionalLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- /* The rules are kept out of templates/, since Prometheus uses the same braces as Helm. */}}
  groups:
    {{- if and .Values.descheduler.enabled (eq .Values.kind "Deployment") }}
    {{- .Files.Get "files/alerts/descheduler.yaml" | trim | nindent 4 }}
    {{- else if .Values.descheduler.enabled }}
    {{- $cronJob := printf "namespace=%q, cronjob=\"%s-descheduler\"" .Release.Namespace .Release.Name }}
    {{- .Files.Get "files/alerts/cronjob.yaml" | replace "THE_CRONJOB" $cronJob | trim | nindent 4 }}
    {{- end }}
    {{- if .Values.scheduler.enabled }}
    {{- .Files.Get "files/alerts/scheduler.yaml" | trim | nindent 4 }}
    {{- end }}
{{- end }}
