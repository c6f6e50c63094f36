{{/* Sharing the cluster with another plugin. */}}
{{- define "kiln.besideFlags" -}}
{{- with .Values.beside.leftToOthers }}
- --left-to-others={{ join "," . }}
{{- end }}
{{- if ne .Values.beside.cniConfFile "01-kiln.conflist" }}
- --cni-conf-file={{ .Values.beside.cniConfFile }}
{{- end }}
{{- with .Values.beside.cniChain }}
- --cni-chain={{ join "," . }}
{{- end }}
{{- end }}

{{- with .Values.beside }}
{{- if and .cniChain (or (eq .cniConfFile "none") (has "default-network" .leftToOthers)) }}
{{- fail "beside.cniChain needs kiln's own conflist, which cniConfFile or leftToOthers turns off" }}
{{- end }}
{{- end }}
