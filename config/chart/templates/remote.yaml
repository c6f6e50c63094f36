{{/* `kiln` and `kubectl ko` with only a kubeconfig. Package agent/remote has the design. */}}
{{- define "kiln.remoteFlags" -}}
{{- if .Values.remote.enabled }}
- --remote-namespace={{ .Release.Namespace }}
- --remote-port={{ .Values.remote.port }}
- --remote-node-port={{ .Values.remote.nodePort }}
{{- end }}
{{- end }}

{{- define "kiln.userRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ first . }}}
rules: [{apiGroups: [kiln.internal], resources: [tickets], verbs: [create, patch], resourceNames: {{ last . | toJson }}}]
{{- end }}

{{- define "kiln.remoteRole" }}
{{- $metadata := ternary (dict "name" .name "namespace" .namespace) (dict "name" .name) (eq .kind "Role") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata: {{ toJson $metadata }}
rules: [{{ toJson .rule }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects: {{ toJson .subjects }}
{{- end }}

{{- if and .Values.remote.enabled (include "kiln.hasCentral" .) }}
{{- $namespace := .Release.Namespace }}
{{- $component := ternary "central" "manager" (eq .Values.mode "central") }}
{{- if eq (int .Values.remote.port) (int .Values.remote.nodePort) }}{{ fail "remote.port and remote.nodePort must differ" }}{{ end }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tickets.kiln.internal
  annotations: {kiln.internal/namespace: {{ quote $namespace }}}
spec:
  group: kiln.internal
  scope: Namespaced
  names: {kind: Ticket, plural: tickets, singular: ticket}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: Whoever may write the Ticket that is named after a command of kiln may run that command.
          properties: {digest: {type: string, maxLength: 64}}
---
# A finalizer would keep a Ticket from all who share it, and an owner from being deleted. No right depends on this policy.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: kiln-tickets}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [kiln.internal], apiVersions: [v1], resources: [tickets], operations: [CREATE, UPDATE]}]
  validations:
    - message: a Ticket has no finalizers and no owners
      expression: size(object.metadata.?finalizers.orValue([])) + size(object.metadata.?ownerReferences.orValue([])) == 0
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: kiln-tickets}
spec: {policyName: kiln-tickets, validationActions: [Deny]}
---
apiVersion: v1
kind: Service
metadata: {name: kiln-remote, namespace: {{ $namespace }}}
spec:
  clusterIP: None
  # A Pod that is not ready can say why.
  publishNotReadyAddresses: true
  selector: {{ include "kiln.labels" $component }}
  ports: [{port: {{ .Values.remote.port }}}]

{{- $viewing := list "status" "diagnose" "trace" "flows" "topology" "chassis-list" "reach" "plan" "observe" }}
{{- include "kiln.userRole" (list "kiln-viewer" $viewing) }}
{{- include "kiln.userRole" (list "kiln-capture" (list "capture")) }}
{{- include "kiln.userRole" (list "kiln-admin" (concat $viewing (list "get" "suggest" "capture" "capture-port" "db-backup"
  "chassis-drain" "chassis-undrain" "chassis-delete" "chassis-accept" "nbctl" "sbctl" "vsctl" "ofctl"))) }}

{{- /* These two let a user find kiln and knock, and nothing runs without a Ticket. The Service leads to that one port. */}}
{{- include "kiln.remoteRole" (dict "kind" "ClusterRole" "name" "kiln-remote-find" "subjects" .Values.remote.subjects
  "rule" (dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") "verbs" (list "get")
    "resourceNames" (list "tickets.kiln.internal"))) }}
{{- include "kiln.remoteRole" (dict "kind" "Role" "name" "kiln-remote-call" "namespace" $namespace "subjects" .Values.remote.subjects
  "rule" (dict "apiGroups" (list "") "resources" (list "services/proxy") "verbs" (list "create") "resourceNames" (list "https:kiln-remote:"))) }}

{{- /* No Pod of kiln may write a Ticket, so none can make another run a command. */}}
{{- range $account, $verbs := dict "node" (list "get") $component (list "get" "delete") }}
{{- include "kiln.remoteRole" (dict "kind" "ClusterRole" "name" (printf "kiln-remote-%s" $account)
  "subjects" (list (dict "kind" "ServiceAccount" "name" (printf "kiln-pod-%s" $account) "namespace" $namespace))
  "rule" (dict "apiGroups" (list "kiln.internal") "resources" (list "tickets") "verbs" $verbs)) }}
{{- end }}
{{- end }}
