{{- if .Values.scheduler.enabled }}
{{- $half := set (pick . "Values" "Release" "Chart") "Component" "scheduler" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lifeboat.metadata" $half | nindent 2 }}
spec:
  replicas: {{ .Values.scheduler.replicas }}
  {{- include "lifeboat.rollout" $half | nindent 2 }}
  template:
    metadata:
      {{- include "lifeboat.podMetadata" $half | nindent 6 }}
    spec:
      {{- include "lifeboat.podSpec" $half | nindent 6 }}
      {{- include "lifeboat.replicaAffinity" $half | nindent 6 }}
      containers:
        - {{ include "lifeboat.container" $half | indent 10 | trim }}
          args:
            - --config=/etc/lifeboat/config.yaml
            {{- with include "lifeboat.scheduler.cmdOptions" . | fromYaml }}
            {{- include "lifeboat.flags" . | trim | nindent 12 }}
            {{- end }}
          {{- with .Values.scheduler.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- include "lifeboat.serving" (dict "port" 10259 "live" "/livez" "ready" "/readyz") | nindent 10 }}
{{- end }}
