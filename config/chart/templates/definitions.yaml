{{- if and .Values.definitions (include "kiln.hasCentral" .) }}
{{- range .Files.Get "definitions.yaml" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- $present := lookup $object.apiVersion $object.kind "" $object.metadata.name }}
{{- /* Another's definition stays, as a schema without one of its fields would prune that. */}}
{{- if or (not $present) (dig "metadata" "annotations" "kiln/from-chart" "" $present) }}
{{- $_ := set $object.metadata "annotations" (merge (dict "kiln/from-chart" "true") ($object.metadata.annotations | default dict)) }}
{{- if eq $object.kind "CustomResourceDefinition" }}
{{- /* Deleting a definition would delete its objects. */}}
{{- $_ := set $object.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- end }}
---
{{ toJson $object }}
{{- end }}
{{- end }}
{{- end }}
