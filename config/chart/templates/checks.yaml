{{- $central := lookup "apps/v1" "StatefulSet" .Release.Namespace "kiln-central" }}
{{- $manager := lookup "apps/v1" "StatefulSet" .Release.Namespace "kiln-manager" }}
{{- if and .Values.clean (or $central $manager) }}
{{- fail "kiln is still installed, and cleaning would cut every Pod off: run `helm uninstall` first" }}
{{- end }}
{{- if or (and $central (eq .Values.mode "zones")) (and $manager (eq .Values.mode "central")) }}
{{- fail (printf "kiln runs in the other mode, and changing to mode=%s would cut Pods off: keep the value mode" .Values.mode) }}
{{- end }}
{{- $former := dig "data" "mode" .Values.mode (lookup "v1" "ConfigMap" .Release.Namespace "kiln-cluster") }}
{{- if and (not .Values.clean) (ne $former .Values.mode) }}
{{- fail (printf "kiln ran here with mode=%s: keep that, or first delete your Pods, clean the hosts and delete the ConfigMap kiln-cluster" $former) }}
{{- end }}
{{- /* A Node whose Pods go loses its network at once. */}}
{{- if and (dig "status" "numberReady" 0 (lookup "apps/v1" "DaemonSet" .Release.Namespace "kiln-ovs")) (not .Values.openVSwitch.enabled) }}
{{- fail "openVSwitch.enabled=false would stop Open vSwitch on all Nodes. If each has its own, first delete the DaemonSet kiln-ovs" }}
{{- end }}
{{- if .Values.node.nodeSelector }}
{{- $served := dict }}
{{- range (lookup "v1" "Pod" .Release.Namespace "").items }}
{{- if eq (dig "metadata" "labels" "app.kubernetes.io/component" "" .) "node" }}{{ $_ := set $served (.spec.nodeName | default "") true }}{{ end }}
{{- end }}
{{- range $node := (lookup "v1" "Node" "" "").items }}
{{- range $key, $value := $.Values.node.nodeSelector }}
{{- if and (hasKey $served $node.metadata.name) (not $node.spec.unschedulable) (ne (dig "metadata" "labels" $key "\n" $node) $value) }}
{{- fail (printf "node.nodeSelector would cut off the Pods of the Node %s, which lacks %s=%s: label or drain it first" $node.metadata.name $key $value) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- $paths := values .Values.paths }}
{{- if ne (len $paths) (len (uniq $paths)) }}{{ fail "two of the values in paths are the same directory" }}{{ end }}
