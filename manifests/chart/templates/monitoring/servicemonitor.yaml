{{- if .Values.serviceMonitor.enabled }}
{{- /* A CronJob's pods are gone before anything could scrape them. */}}
{{- $scraped := dict "descheduler" (and .Values.descheduler.enabled (eq (include "lifeboat.descheduler.kind" .) "Deployment")) "scheduler" .Values.scheduler.enabled }}
{{- range $component, $enabled := $scraped }}
{{- if $enabled }}
{{- $half := set (pick $ "Values" "Release" "Chart") "Component" $component }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "lifeboat.metadata" $half | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "lifeboat.selectorLabels" $half | nindent 4 }}
  ports:
    - name: https
      port: {{ get (dict "descheduler" 10258 "scheduler" 10259) $component }}
      targetPort: https
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "lifeboat.name" $half }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "lifeboat.labelsWith" (dict "half" $half "additionalLabels" $.Values.serviceMonitor.additionalLabels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "lifeboat.selectorLabels" $half | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      {{- with $.Values.serviceMonitor.interval }}
      interval: {{ . }}
      {{- end }}
      # The program signs its own certificate when it starts.
      tlsConfig:
        insecureSkipVerify: true
      {{- if eq $component "scheduler" }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- end }}
      # Otherwise the namespace label of a quota or a pod would give way to Lifeboat's own.
      honorLabels: true
{{- end }}
{{- end }}
{{- end }}
