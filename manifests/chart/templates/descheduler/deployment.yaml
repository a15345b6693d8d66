{{- if and .Values.descheduler.enabled (eq (include "lifeboat.descheduler.kind" .) "Deployment") }}
{{- $half := set (pick . "Values" "Release" "Chart") "Component" "descheduler" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lifeboat.metadata" $half | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- include "lifeboat.rollout" $half | nindent 2 }}
  template:
    metadata:
      {{- include "lifeboat.podMetadata" $half | nindent 6 }}
    spec:
      {{- include "lifeboat.podSpec" $half | nindent 6 }}
      {{- include "lifeboat.replicaAffinity" $half | nindent 6 }}
      containers:
        - {{ include "lifeboat.descheduler.container" $half | indent 10 | trim }}
{{- end }}
