{{- if and .Values.descheduler.enabled (eq (include "lifeboat.descheduler.kind" .) "CronJob") }}
{{- $half := set (pick . "Values" "Release" "Chart") "Component" "descheduler" }}
{{- if gt (len .Release.Name) 40 }}
{{- fail "with kind CronJob, the release's name may have at most 40 characters: Kubernetes allows a CronJob's name 52" }}
{{- end }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "lifeboat.metadata" $half | nindent 2 }}
spec:
  schedule: {{ quote .Values.schedule }}
  suspend: {{ .Values.suspend | default false }}
  # A run whose node dies never finishes, not even past activeDeadlineSeconds,
  # because a Job waits for its pods to stop. Forbid would wait with it for ever.
  # Replace deletes that Job, and the new run finishes whatever it left half done.
  concurrencyPolicy: Replace
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    metadata:
      labels:
        {{- include "lifeboat.labels" $half | nindent 8 }}
    spec:
      # The next run is the retry, and a failed pod keeps its log.
      backoffLimit: 0
      template:
        metadata:
          {{- include "lifeboat.podMetadata" $half | nindent 10 }}
        spec:
          restartPolicy: Never
          {{- include "lifeboat.podSpec" $half | nindent 10 }}
          {{- with .Values.affinity }}
          affinity:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          containers:
            - {{ include "lifeboat.descheduler.container" $half | indent 14 | trim }}
{{- end }}
