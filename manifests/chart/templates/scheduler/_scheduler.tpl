{{- define "lifeboat.scheduler.config" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceNamespace: {{ .Release.Namespace | quote }}
  resourceName: {{ include "lifeboat.name" . }}
profiles:
  - schedulerName: lifeboat-scheduler
    plugins:
      multiPoint:
        enabled:
          - name: TerminatingAwareQuota
    pluginConfig:
      - name: TerminatingAwareQuota
        args:
          silentAfter: {{ .Values.scheduler.silentAfter }}
{{- end }}

{{/* The part that the two admission policies share: which requests they see. */}}
{{- define "lifeboat.scheduler.admissionScope" -}}
failurePolicy: Fail
matchConstraints:
  namespaceSelector:
    matchLabels:
      lifeboat.dev/enforce-quota: "true"
  # Neither schedulerName nor nodeName can be changed by an update.
  resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [pods]
      operations: [CREATE]
matchConditions:
  # Anyone can write an owner reference, so the sender must also be the
  # controller. Its user name differs between distributions, but it can be told
  # by a permission that tenants lack.
  - name: not-a-daemonset-pod
    expression: >-
      !(object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet')
      && authorizer.group('apps').resource('daemonsets').subresource('status').namespace(request.namespace).check('update').allowed())
  # A mirror pod only reports what its kubelet already runs.
  - name: not-a-mirror-pod
    expression: "!('system:nodes' in request.userInfo.?groups.orValue([]))"
  # The scheduler cannot place itself.
  - name: not-a-lifeboat-pod
    expression: >-
      !(request.namespace == '{{ .Release.Namespace }}'
      && object.spec.?serviceAccountName.orValue('') in ['{{ .Release.Name }}-descheduler', '{{ .Release.Name }}-scheduler'])
{{- end }}
