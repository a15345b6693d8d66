{{- if .Values.admissionPolicies.enabled }}
{{- $half := set (pick . "Values" "Release" "Chart") "Component" "scheduler" }}
{{- if not .Values.scheduler.enabled }}
{{- fail "admissionPolicies.enabled needs scheduler.enabled: the policies send pods to lifeboat-scheduler" }}
{{- end }}
{{- $name := include "lifeboat.name" $half }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "lifeboat.labels" $half | nindent 4 }}
spec:
  {{- include "lifeboat.scheduler.admissionScope" . | nindent 2 }}
  validations:
    - expression: object.spec.schedulerName == 'lifeboat-scheduler'
      reason: Forbidden
      message: "this namespace enforces its SchedulingQuota: set spec.schedulerName to lifeboat-scheduler"
    - expression: object.spec.?nodeName.orValue('') == ''
      reason: Forbidden
      message: "this namespace enforces its SchedulingQuota: choose a node with a nodeSelector or node affinity, not spec.nodeName"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "lifeboat.labels" $half | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "lifeboat.labels" $half | nindent 4 }}
spec:
  {{- include "lifeboat.scheduler.admissionScope" . | nindent 2 }}
    # A pod that asks for some third scheduler is refused, not silently moved.
    - name: names-no-other-scheduler
      expression: object.spec.schedulerName == 'default-scheduler'
  reinvocationPolicy: Never
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'replace', path: '/spec/schedulerName', value: 'lifeboat-scheduler'}]"
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "lifeboat.labels" $half | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
{{- end }}
