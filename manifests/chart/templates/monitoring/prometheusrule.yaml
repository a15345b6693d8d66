{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lifeboat.labelsWith" (dict "half" . "additionalLabels" .Values.prometheusRule.additionalLabels) | nindent 4 }}
spec:
  {{- /* The rules are kept out of templates/, since Prometheus uses the same braces as Helm. */}}
  {{- $groups := list }}
  {{- if and .Values.descheduler.enabled (eq (include "lifeboat.descheduler.kind" .) "Deployment") }}
    {{- $groups = .Files.Get "files/alerts/descheduler.yaml" | fromYamlArray }}
  {{- else if .Values.descheduler.enabled }}
    {{- $cronJob := printf "namespace=%q, cronjob=\"%s-descheduler\"" .Release.Namespace .Release.Name }}
    {{- $groups = .Files.Get "files/alerts/cronjob.yaml" | replace "THE_CRONJOB" $cronJob | fromYamlArray }}
  {{- end }}
  {{- if .Values.scheduler.enabled }}
    {{- $groups = concat $groups (.Files.Get "files/alerts/scheduler.yaml" | fromYamlArray) }}
  {{- end }}
  {{- range $groups }}
    {{- range $rule := .rules }}
      {{- $given := get ($.Values.prometheusRule.alerts | default dict) $rule.alert | default dict }}
      {{- $_ := set $rule "for" ($given.for | default $rule.for) }}
      {{- $_ := set $rule.labels "severity" ($given.severity | default $rule.labels.severity) }}
    {{- end }}
  {{- end }}
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
