{{- if include "kiln.hasCentral" . }}
# kiln fills these. They outlast an uninstall, as the databases on the hosts do.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kiln-cluster
  namespace: {{ .Release.Namespace }}
  annotations: {helm.sh/resource-policy: keep}
{{- $data := ternary (dict "migrating" "kube-ovn") dict .Values.migrating }}
{{- with include "kiln.apiServers" . }}{{ $_ := set $data "first-api-servers" . }}{{ end }}
data: {{ set $data "mode" .Values.mode | toJson }}
{{- if eq .Values.mode "central" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: kiln-authority
  namespace: {{ .Release.Namespace }}
  annotations: {helm.sh/resource-policy: keep}
{{- end }}
{{- end }}
