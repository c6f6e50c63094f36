{{- define "kiln.account" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .name }}, namespace: {{ .namespace }}}
{{- include "kiln.role" (dict "kind" "ClusterRole" "account" . "rules" .cluster) }}
{{- include "kiln.role" (dict "kind" "Role" "account" . "rules" .local) }}
{{- end }}

{{- define "kiln.role" }}
{{- $name := .name | default .account.name }}
{{- $metadata := dict "name" $name }}
{{- if eq .kind "Role" }}{{ $_ := set $metadata "namespace" (.namespace | default .account.namespace) }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata: {{ toJson $metadata }}
rules:
{{- range .rules }}
  - {{ toJson . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ .account.name }}, namespace: {{ .account.namespace }}}]
{{- end }}

{{- define "kiln.podRules" }}
readRecord: [{apiGroups: [""], resources: [configmaps], resourceNames: [kiln-cluster], verbs: [get, list, watch]}]
writeRecord: [{apiGroups: [""], resources: [configmaps], resourceNames: [kiln-cluster], verbs: [get, list, watch, patch]}]
findNetworks: [{apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list]}]
authority: [{apiGroups: [""], resources: [secrets], resourceNames: [kiln-authority], verbs: [get, list, watch, patch]}]
replicas: [{apiGroups: [apps], resources: [statefulsets], resourceNames: [kiln-central], verbs: [get]}]
request: [{apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [create, get]}]
sign:
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list, watch]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval, certificatesigningrequests/status], verbs: [patch]}
  - {apiGroups: [certificates.k8s.io], resources: [signers], resourceNames: [kiln.io/chassis], verbs: [approve, sign]}
{{- end }}

{{- if include "kiln.hasCentral" . }}
{{- $rules := merge (include "kiln.podRules" . | fromYaml) (.Files.Get "facts.yaml" | fromYaml).rules }}
{{- $node := dict "name" "kiln-pod-node" "namespace" .Release.Namespace "local" $rules.readRecord }}
{{- if eq .Values.mode "central" }}
{{- include "kiln.account" (set $node "cluster" (concat $rules.node $rules.request)) }}
{{- include "kiln.account" (dict "name" "kiln-pod-central" "namespace" .Release.Namespace
  "cluster" (concat $rules.controller $rules.findNetworks $rules.sign) "local" (concat $rules.writeRecord $rules.authority $rules.replicas)) }}
{{- else }}
{{- $manager := dict "name" "kiln-pod-manager" "namespace" .Release.Namespace
  "cluster" (concat $rules.controller $rules.findNetworks) "local" $rules.writeRecord }}
{{- include "kiln.account" (set $node "cluster" $rules.zone) }}
{{- include "kiln.account" $manager }}
{{- include "kiln.role" (dict "kind" "Role" "name" "kiln-pod-lease" "namespace" "kube-system" "account" $manager "rules" $rules.lease) }}
{{- end }}
{{- end }}
