{{/* RBAC can grant a patch of all Nodes or Pods, or of none. These policies narrow that. */}}
{{- define "kiln.policy" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{ .name }}}
spec: {policyName: {{ .name }}, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: {{ .name }}}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: {{ toJson .resources }}, operations: {{ toJson .operations }}}]
  matchConditions: [{name: caller, expression: {{ quote .caller }}}]
  variables:
    {{- range $field := list "annotations" "labels" }}
    - name: old_{{ $field }}
      expression: "oldObject != null && has(oldObject.metadata.{{ $field }}) ? oldObject.metadata.{{ $field }} : {}"
    - name: {{ $field }}
      expression: "has(object.metadata.{{ $field }}) ? object.metadata.{{ $field }} : {}"
    - name: changed_{{ $field }}
      expression: >-
        variables.old_{{ $field }}.filter(key, !(key in variables.{{ $field }})) +
        variables.{{ $field }}.filter(key, !(key in variables.old_{{ $field }}) || variables.old_{{ $field }}[key] != variables.{{ $field }}[key])
    {{- end }}
  validations:
{{- end }}

{{- define "kiln.keepsSpec" }}
    - message: kiln does not change the spec, the owners or the finalizers of a Node or a Pod
      expression: >-
        object.spec == oldObject.spec && object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
{{- end }}

{{- define "kiln.keepsChassis" }}
    - message: a host can give its chassis only the name of its Node
      expression: >-
        request.resource.resource != 'nodes' || !('ovn.kubernetes.io/chassis' in variables.changed_annotations) ||
        variables.annotations[?'ovn.kubernetes.io/chassis'].orValue(object.metadata.name) == object.metadata.name
{{- end }}

{{- if include "kiln.hasCentral" . }}
{{- $account := printf "request.userInfo.username == 'system:serviceaccount:%s:kiln-pod-%%s'" .Release.Namespace }}
{{- $updates := dict "resources" (list "nodes" "pods") "operations" (list "UPDATE") }}

{{- include "kiln.policy" (merge (dict "name" "kiln-pod-node" "caller" (printf $account "node")) $updates) }}
    - message: kiln on a host changes only its own Node, and the Pods on it
      expression: >-
        request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue([]) ==
        [request.resource.resource == 'nodes' ? oldObject.metadata.name : oldObject.spec.?nodeName.orValue('')]
    - message: kiln on a host changes no label, and of its Node's annotations only those that a host reports
      expression: >-
        size(variables.changed_labels) == 0 && (request.resource.resource == 'pods' ||
        variables.changed_annotations.all(key, key in {{ (.Files.Get "facts.yaml" | fromYaml).hostAnnotations | toJson }}))
{{- include "kiln.keepsSpec" . }}
{{- include "kiln.keepsChassis" . }}

{{- /* Whoever has a host has its kubelet's credentials too. */}}
{{- include "kiln.policy" (dict "name" "kiln-kubelet" "caller" "request.userInfo.username.startsWith('system:node:')"
  "resources" (list "nodes" "nodes/status") "operations" (list "CREATE" "UPDATE")) }}
{{- include "kiln.keepsChassis" . }}

{{- $central := ternary "central" "manager" (eq .Values.mode "central") }}
{{- include "kiln.policy" (merge (dict "name" "kiln-pod-central" "caller" (printf $account $central)) $updates) }}
    - message: kiln changes no label but its own
      expression: variables.changed_labels.all(key, key == 'node-restriction.kubernetes.io/kiln-central')
{{- include "kiln.keepsSpec" . }}
{{- end }}
