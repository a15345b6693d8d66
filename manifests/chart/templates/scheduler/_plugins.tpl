{{/* What the chart adds to the scheduler's profiles. These templates change the profiles that they are given. */}}

{{/* Runs TerminatingAwareQuota in every profile. Takes profiles and silentAfter. */}}
{{- define "lifeboat.scheduler.addQuotaPlugin" -}}
{{- $name := "TerminatingAwareQuota" }}
{{- $allArgs := list }}
{{- $given := list }}
{{- range $profile := .profiles }}
  {{- include "lifeboat.scheduler.enableQuotaPlugin" $profile }}
  {{- $found := dict }}
  {{- include "lifeboat.scheduler.findArgs" (dict "profile" $profile "name" $name "result" $found) }}
  {{- $allArgs = append $allArgs $found.args }}
  {{- if not (kindIs "invalid" $found.args.silentAfter) }}
    {{- $given = append $given $found.args.silentAfter | uniq }}
  {{- end }}
{{- end }}

{{- /* The profiles share one instance of the plugin, so a value given in one is the value of all. */}}
{{- if gt (len $given) 1 }}
  {{- fail (printf "scheduler.config gives %s more than one silentAfter (%s): it must be the same in every profile" $name (join ", " $given)) }}
{{- end }}
{{- range $args := $allArgs }}
  {{- $_ := set $args "silentAfter" (append $given $.silentAfter | first) }}
{{- end }}
{{- end }}

{{/* Takes a profile. */}}
{{- define "lifeboat.scheduler.enableQuotaPlugin" -}}
{{- $name := "TerminatingAwareQuota" }}
{{- $plugins := merge (.plugins | default dict) (dict "multiPoint" dict) }}
{{- $_ := set . "plugins" $plugins }}
{{- /* The plugin's extension points. Where one disables "*", multiPoint does not reach it. The scheduler itself adds it under bind. */}}
{{- $points := list "preEnqueue" "preFilter" "filter" "postFilter" "preScore" "score" "reserve" }}
{{- range $point, $set := $plugins }}
  {{- $disabled := include "lifeboat.scheduler.pluginNames" $set.disabled | fromJsonArray }}
  {{- if has $name (include "lifeboat.scheduler.pluginNames" $set.enabled | fromJsonArray) }}
    {{- continue }}
  {{- else if has $name $disabled }}
    {{- fail (printf "scheduler.config disables %s at %s in the profile %s: the chart runs it in full in every profile" $name $point $.schedulerName) }}
  {{- else if or (eq $point "multiPoint") (and (has $point $points) (has "*" $disabled)) }}
    {{- $plugin := dict "name" $name }}
    {{- if eq $point "score" }}
      {{- /* The scheduler gives this weight by itself only under multiPoint. */}}
      {{- $_ := set $plugin "weight" 100 }}
    {{- end }}
    {{- $_ := set $set "enabled" (append ($set.enabled | default list) $plugin) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Keeps a profile's pods on the nodes that have all of the pool's labels. Takes profile and pool. */}}
{{- define "lifeboat.scheduler.confine" -}}
{{- if not (include "lifeboat.scheduler.filtersByAffinity" .profile) }}
  {{- fail (printf "scheduler.nodePool needs the NodeAffinity filter, which scheduler.config disables in the profile %s" .profile.schedulerName) }}
{{- end }}
{{- $inPool := list }}
{{- range $key, $value := .pool }}
  {{- $inPool = append $inPool (dict "key" $key "operator" "In" "values" (list $value)) }}
{{- end }}

{{- $found := dict }}
{{- include "lifeboat.scheduler.findArgs" (dict "profile" .profile "name" "NodeAffinity" "result" $found) }}
{{- $affinity := $found.args.addedAffinity | default dict }}
{{- $_ := set $found.args "addedAffinity" $affinity }}
{{- with $affinity.requiredDuringSchedulingIgnoredDuringExecution }}
  {{- /* Terms are ORed, so each one gets the pool's labels. An empty term matches no node, and stays so. */}}
  {{- range $term := .nodeSelectorTerms }}
    {{- if or $term.matchExpressions $term.matchFields }}
      {{- $_ := set $term "matchExpressions" (concat ($term.matchExpressions | default list) $inPool) }}
    {{- end }}
  {{- end }}
{{- else }}
  {{- $_ := set $affinity "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" (list (dict "matchExpressions" $inPool))) }}
{{- end }}
{{- end }}

{{/* Prints "true" if a profile runs NodeAffinity's filter. What filter says overrides what multiPoint says. */}}
{{- define "lifeboat.scheduler.filtersByAffinity" -}}
{{- $runs := true }}
{{- range $set := list .plugins.multiPoint .plugins.filter | compact }}
  {{- $disabled := include "lifeboat.scheduler.pluginNames" $set.disabled | fromJsonArray }}
  {{- if has "NodeAffinity" (include "lifeboat.scheduler.pluginNames" $set.enabled | fromJsonArray) }}
    {{- $runs = true }}
  {{- else if or (has "NodeAffinity" $disabled) (has "*" $disabled) }}
    {{- $runs = false }}
  {{- end }}
{{- end }}
{{- if $runs }}true{{ end }}
{{- end }}

{{/* Sets result.args to a plugin's arguments in a profile, adding them if there are none. Takes profile, name and result. */}}
{{- define "lifeboat.scheduler.findArgs" -}}
{{- $entries := .profile.pluginConfig | default list }}
{{- if not (has .name (include "lifeboat.scheduler.pluginNames" $entries | fromJsonArray)) }}
  {{- $entries = append $entries (dict "name" .name) }}
  {{- $_ := set .profile "pluginConfig" $entries }}
{{- end }}
{{- range $entry := $entries }}
  {{- if eq (toString $entry.name) $.name }}
    {{- $_ := set $entry "args" ($entry.args | default dict) }}
    {{- $_ := set $.result "args" $entry.args }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Prints the names in a list of plugins, as JSON. */}}
{{- define "lifeboat.scheduler.pluginNames" -}}
{{- $names := list }}
{{- range . }}
  {{- $names = append $names .name }}
{{- end }}
{{- toJson $names }}
{{- end }}
