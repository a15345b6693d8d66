{{- if .Values.scheduler.enabled }}
{{- $half := set (pick . "Values" "Release" "Chart") "Component" "scheduler" }}
# As with ResourceQuota, the view, edit and admin roles may read a namespace's
# quota, and none of them may change it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-quota-viewer
  labels:
    {{- include "lifeboat.labels" $half | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [lifeboat.dev]
    resources: [schedulingquotas]
    verbs: [get, list, watch]
{{- end }}
