{{- if and .Values.definitions (include "kiln.hasCentral" .) }}
{{- range .Files.Get "definitions.yaml" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- $present := lookup $object.apiVersion $object.kind "" $object.metadata.name }}
{{- /* Another's definition stays, as a schema without one of its fields would prune that. */}}
{{- if or (not $present) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $present) $.Release.Name) }}
{{- if eq $object.kind "CustomResourceDefinition" }}
{{- /* Deleting a definition would delete its objects. */}}
{{- $_ := set $object.metadata "annotations" (merge (dict "helm.sh/resource-policy" "keep") ($object.metadata.annotations | default dict)) }}
{{- end }}
---
{{ toJson $object }}
{{- end }}
{{- end }}
{{- end }}
