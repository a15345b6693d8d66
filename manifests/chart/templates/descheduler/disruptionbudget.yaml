{{- if and .Values.descheduler.enabled (eq (include "lifeboat.descheduler.kind" .) "Deployment") (gt (int .Values.replicas) 1) }}
{{- if ne (toString (.Values.podDisruptionBudget).enabled) "false" }}
{{ include "lifeboat.disruptionBudget" (set (pick . "Values" "Release" "Chart") "Component" "descheduler") }}
{{- end }}
{{- end }}
