{{/*
The scheduler's configuration file: scheduler.config, completed by the chart.
The other templates here print nothing. They check or change what they are given.
*/}}
{{- define "lifeboat.scheduler.config" -}}
{{- $values := .Values.scheduler }}
{{- $config := dict }}
{{- include "lifeboat.scheduler.readConfig" (dict "from" $values.config "into" $config) }}

{{- /* The replicas must never both schedule, and the chart's Role allows only this Lease. */}}
{{- $lease := dict "leaderElect" true "resourceNamespace" .Release.Namespace "resourceName" (include "lifeboat.name" .) }}
{{- $timers := omit ($config.leaderElection | default dict) "resourceLock" }}
{{- $_ := set $config "leaderElection" (merge $lease $timers) }}

{{- /* The pod uses its service account. A kubeconfig on a control-plane node is not in the pod. */}}
{{- $_ := unset ($config.clientConnection | default dict) "kubeconfig" }}

{{- include "lifeboat.scheduler.completeProfiles" (dict "config" $config "values" $values) }}
{{- include "lifeboat.scheduler.addQuotaPlugin" (dict "profiles" $config.profiles "silentAfter" $values.silentAfter) }}
{{- with $values.nodePool }}
  {{- if $values.replacesDefault }}
    {{- fail "scheduler.nodePool and scheduler.replacesDefault exclude each other: no scheduler would place pods, even a DaemonSet's, on the other nodes" }}
  {{- end }}
  {{- range $profile := $config.profiles }}
    {{- include "lifeboat.scheduler.confine" (dict "profile" $profile "pool" $values.nodePool) }}
  {{- end }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* Copies scheduler.config, which is a map or a file's text, into a map. Takes from and into. */}}
{{- define "lifeboat.scheduler.readConfig" -}}
{{- $given := .from | default dict }}
{{- /* fromYaml reads only the first document, even if that is a comment. */}}
{{- $documents := list }}
{{- range regexSplit "(?m)^---[ \t\r]*(#.*)?$" (kindIs "string" $given | ternary $given (toYaml $given)) -1 }}
  {{- with fromYaml . }}
    {{- $documents = append $documents . }}
  {{- end }}
{{- end }}
{{- if gt (len $documents) 1 }}
  {{- fail "scheduler.config has several YAML documents; give only the KubeSchedulerConfiguration" }}
{{- end }}
{{- $given = first $documents | default dict }}
{{- with $given.Error }}
  {{- fail (print "scheduler.config is not a YAML map (use --set-file to name a file): " .) }}
{{- end }}
{{- range $key, $want := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" }}
  {{- if ne (get $given $key | default $want | toString) $want }}
    {{- fail (printf "scheduler.config.%s must be %s, not %v" $key $want (get $given $key)) }}
  {{- end }}
  {{- $_ := set $.into $key $want }}
{{- end }}
{{- $fields := list "clientConnection" "delayCacheUntilActive" "enableContentionProfiling" "enableProfiling" "extenders" "leaderElection"
  "parallelism" "percentageOfNodesToScore" "podInitialBackoffSeconds" "podMaxBackoffSeconds" "profiles" }}
{{- range $key, $value := omit $given "apiVersion" "kind" }}
  {{- if not (has $key $fields) }}
    {{- fail (printf "scheduler.config.%s is not a field of a KubeSchedulerConfiguration" $key) }}
  {{- end }}
  {{- $_ := set $.into $key $value }}
{{- end }}
{{- include "lifeboat.scheduler.checkShape" (dict "path" "scheduler.config" "value" .into) }}
{{- end }}

{{/*
Checks the maps and lists that the chart changes, so that a slip in them is
reported by its path. The scheduler checks the rest when it starts. Takes path and value.
*/}}
{{- define "lifeboat.scheduler.checkShape" -}}
{{- if not (kindIs "map" .value) }}
  {{- fail (printf "%s must be a map" .path) }}
{{- end }}
{{- $maps := list "leaderElection" "clientConnection" "plugins" }}
{{- $lists := list "profiles" "pluginConfig" "enabled" "disabled" }}
{{- range $key, $value := .value }}
  {{- $path := print $.path "." $key }}
  {{- if kindIs "invalid" $value }}
    {{- $_ := unset $.value $key }}
  {{- else if or (has $key $maps) (hasSuffix ".plugins" $.path) }}
    {{- include "lifeboat.scheduler.checkShape" (dict "path" $path "value" $value) }}
  {{- else if and (eq $key "args") (not (kindIs "map" $value)) }}
    {{- fail (printf "%s must be a map" $path) }}
  {{- else if has $key $lists }}
    {{- if not (kindIs "slice" $value) }}
      {{- fail (printf "%s must be a list" $path) }}
    {{- end }}
    {{- range $i, $item := $value }}
      {{- include "lifeboat.scheduler.checkShape" (dict "path" (printf "%s[%d]" $path $i) "value" $item) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Names a lone profile, and adds the profiles that pods will ask for: the admission
policies send them to lifeboat-scheduler. Takes config and the scheduler's values.
*/}}
{{- define "lifeboat.scheduler.completeProfiles" -}}
{{- $profiles := .config.profiles | default (list dict) }}
{{- $byName := dict }}
{{- range $i, $profile := $profiles }}
  {{- if and (not .schedulerName) (gt (len $profiles) 1) }}
    {{- fail (printf "scheduler.config.profiles[%d] needs a schedulerName, as there are several profiles" $i) }}
  {{- end }}
  {{- $name := .schedulerName | default "lifeboat-scheduler" | toString }}
  {{- if hasKey $byName $name }}
    {{- fail (printf "scheduler.config has two profiles named %s" $name) }}
  {{- end }}
  {{- $_ := set $byName $name (set $profile "schedulerName" $name) }}
{{- end }}

{{- $needed := list "lifeboat-scheduler" }}
{{- if .values.replacesDefault }}
  {{- $needed = append $needed "default-scheduler" }}
{{- else if hasKey $byName "default-scheduler" }}
  {{- fail "scheduler.config has a profile named default-scheduler, whose pods kube-scheduler would place too: rename it to lifeboat-scheduler, or set scheduler.replacesDefault and stop kube-scheduler" }}
{{- end }}
{{- /* A copy, because all profiles must sort the queue alike, and so that a pod which moves between these two is placed as before. */}}
{{- $model := coalesce (get $byName "default-scheduler") (get $byName "lifeboat-scheduler") (first $profiles) }}
{{- range $name := $needed }}
  {{- if not (hasKey $byName $name) }}
    {{- $profiles = append $profiles (set (deepCopy $model) "schedulerName" $name) }}
  {{- end }}
{{- end }}
{{- $_ := set .config "profiles" $profiles }}
{{- end }}
