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
{{- $paths := values .Values.paths }}
{{- if ne (len $paths) (len (uniq $paths)) }}{{ fail "two of the values in paths are the same directory" }}{{ end }}
