{{/* CobaltCore's OVNChassis. Package agent/cobaltcore has the design. */}}

{{/* Empty unless the release has kiln's own central or manager, and its node Pods. */}}
{{- define "kiln.hasCentral" -}}
{{- if not (or .Values.clean (and .Values.cobaltcore.enabled (eq .Values.cobaltcore.central "named"))) }}true{{ end }}
{{- end }}

{{- define "kiln.cobaltcoreEnvironment" -}}
- {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
- {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
- {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
- {name: CHOSEN_API_SERVERS, value: {{ join "," .Values.apiServers | quote }}}
- {name: API_SERVERS, value: {{ include "kiln.apiServers" . | quote }}}
{{- end }}

{{/* The operator adds the Nodes, and the volume client. */}}
{{- define "kiln.assignedPod" -}}
{{- include "kiln.hostPod" . }}
priorityClassName: system-node-critical
tolerations: [{operator: Exists}]
{{- end }}

{{- define "kiln.chassisPod" -}}
{{- include "kiln.assignedPod" . | replace "dnsPolicy: Default" "dnsPolicy: ClusterFirstWithHostNet" }}
serviceAccountName: kiln-pod-chassis
hostPID: true
securityContext: {seLinuxOptions: {type: spc_t}}
containers:
  - name: kiln
    {{- include "kiln.image" . | nindent 4 }}
    args:
      - pod
      - chassis
      - {{ include "kiln.httpAddr" (list . .Values.metrics.nodePort) }}
      {{- include "kiln.settings" (list . "node") | indent 6 }}
    env:
      {{- include "kiln.cobaltcoreEnvironment" . | nindent 6 }}
      - {name: OVN_CENTRAL, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['kiln/central']"}}}
    # It also keeps the Pod of another central off the Node until this one has ended.
    ports: [{name: metrics, containerPort: {{ .Values.metrics.nodePort }}}]
    {{- include "kiln.probes" .Values.metrics.nodePort | nindent 4 }}
    {{- include "kiln.privileges" (list "NET_ADMIN" "NET_RAW" "DAC_OVERRIDE") | nindent 4 }}
    resources: {{ toJson .Values.node.resources }}
    volumeMounts:
      - {name: run, mountPath: /run/kiln}
      - {name: data, mountPath: /var/lib/kiln}
      - {name: ovs-run, mountPath: /run/openvswitch}
      - {name: client, mountPath: /etc/kiln-client, readOnly: true}
volumes:
  - {name: run, {{ include "kiln.hostPath" "/run/kiln" }}}
  - {name: data, {{ include "kiln.hostPath" .Values.paths.data }}}
  - {name: ovs-run, {{ include "kiln.hostPath" .Values.paths.ovsRun }}}
{{- end }}

{{/* A Pod's spec as the value of a variable, in which the kubelet must expand nothing. */}}
{{- define "kiln.podAsValue" -}}
{{- $spec := fromYaml . }}
{{- if $spec.Error }}{{ fail $spec.Error }}{{ end }}
{{- toJson $spec | replace "$" "$$" | quote }}
{{- end }}

{{- define "kiln.cobaltcorePolicy" }}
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
  matchConditions:
    - {name: caller, expression: "request.userInfo.username == 'system:serviceaccount:{{ .account.namespace }}:{{ .account.name }}'"}
{{- end }}

{{- $namespace := .Values.cobaltcore.namespace }}
{{- $isNamed := not (include "kiln.hasCentral" .) }}
{{- range (lookup "apps/v1" "DaemonSet" $namespace "").items }}
{{- if and (hasKey (.metadata.labels | default dict) "kiln/chassis-set") (or $.Values.clean (not $isNamed)) }}
{{- fail (printf "Nodes are still chassis of an OVNCentral: delete the OVNChassis of %s first" $namespace) }}
{{- end }}
{{- end }}

{{- if and .Values.cobaltcore.enabled (not .Values.clean) }}
{{- if ne .Values.mode "central" }}{{ fail "cobaltcore needs mode=central, as Neutron needs one Northbound" }}{{ end }}
{{- if and $isNamed (lookup "apps/v1" "DaemonSet" .Release.Namespace "kiln-node") }}
{{- fail "kiln has its own central here, and a host can serve only one: set cobaltcore.central=own, or uninstall first" }}
{{- end }}

{{- /* A definition that is another's stays. Deleting one would delete its objects. */}}
{{- range $definition := .Files.Get "cobaltcore.yaml" | splitList "\n---\n" }}
{{- $object := fromYaml $definition }}
{{- $present := lookup $object.apiVersion $object.kind "" $object.metadata.name }}
{{- $isOwn := eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $present) $.Release.Name }}
{{- if and (or $.Values.definitions (eq $object.spec.group "kiln.internal")) (or (not $present) $isOwn) }}
{{- if or $isNamed (ne $object.spec.names.kind "OVNCentral") }}
---
{{ toJson $object }}
{{- end }}
{{- end }}
{{- end }}

{{- $operator := dict "name" "kiln-pod-operator" "namespace" .Release.Namespace }}
{{- $follower := ternary (dict "name" "kiln-pod-chassis" "namespace" $namespace) (dict "name" "kiln-pod-node" "namespace" .Release.Namespace) $isNamed }}
{{- $rules := `
operator:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [ovn.openstack.c5c3.io], resources: [ovnchassis], verbs: [list, watch]}
  - {apiGroups: [ovn.openstack.c5c3.io], resources: [ovnchassis/status], verbs: [patch]}
  - {apiGroups: [kiln.internal], resources: [chassisassignments], verbs: [list, watch, create, update, delete]}
finalizers: [{apiGroups: [ovn.openstack.c5c3.io], resources: [ovnchassis], verbs: [patch]}]
ownPods: [{apiGroups: [""], resources: [pods], verbs: [list, watch]}]
workloads:
  - {apiGroups: [ovn.openstack.c5c3.io], resources: [ovncentrals], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
follower:
  - {apiGroups: [kiln.internal], resources: [chassisassignments], verbs: [list, watch]}
  - {apiGroups: [kiln.internal], resources: [chassisassignments/status], verbs: [patch]}
` | fromYaml }}
{{- range ternary (list $operator $follower) (list $operator) $isNamed }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson . }}
{{- end }}
{{- include "kiln.role" (dict "kind" "ClusterRole" "account" $operator "rules" $rules.operator) }}
{{- include "kiln.role" (dict "kind" "Role" "account" $operator "namespace" $namespace
  "rules" (ternary (concat $rules.finalizers $rules.workloads) $rules.finalizers $isNamed)) }}
{{- if not $isNamed }}
{{- include "kiln.role" (dict "kind" "Role" "name" "kiln-pod-operator-pods" "account" $operator "rules" $rules.ownPods) }}
{{- end }}
{{- include "kiln.role" (dict "kind" "ClusterRole" "name" "kiln-pod-chassis" "account" $follower "rules" $rules.follower) }}

{{- include "kiln.cobaltcorePolicy" (dict "name" "kiln-pod-chassis" "account" $follower) }}
  matchConstraints:
    resourceRules: [{apiGroups: [kiln.internal], apiVersions: [v1], resources: [chassisassignments/status], operations: [UPDATE]}]
  validations:
    - message: kiln on a host reports only for its own Node
      expression: request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]

{{- include "kiln.cobaltcorePolicy" (dict "name" "kiln-pod-operator" "account" $operator) }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
  validations:
    - message: kiln's operator changes only the DaemonSets and Pods that it has made
      expression: "[object, oldObject].all(o, o == null || o.metadata.?labels[?'kiln/chassis-set'].hasValue())"
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kiln-operator, namespace: {{ .Release.Namespace }}, labels: {{ include "kiln.labels" "operator" }}}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {{ include "kiln.labels" "operator" }}}
  template:
    metadata: {labels: {{ include "kiln.labels" "operator" }}}
    spec:
      {{- include "kiln.hostPod" . | nindent 6 }}
      serviceAccountName: kiln-pod-operator
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") .Values.central.nodeSelector | toJson }}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 100, preference: {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]}}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
        {{- range .Values.central.tolerations }}
        - {{ toJson . }}
        {{- end }}
      securityContext: {runAsUser: 65532, runAsGroup: 65532}
      containers:
        - name: kiln
          {{- include "kiln.image" . | nindent 10 }}
          args: [pod, operator]
          env:
            {{- include "kiln.cobaltcoreEnvironment" . | nindent 12 }}
            - {name: CHASSIS_NAMESPACE, value: {{ quote $namespace }}}
            {{- if $isNamed }}
            - {name: CHASSIS_POD, value: {{ include "kiln.podAsValue" (include "kiln.chassisPod" .) }}}
            {{- if .Values.openVSwitch.enabled }}
            - {name: OVS_POD, value: {{ include "kiln.podAsValue" (printf "%s\n%s" (include "kiln.assignedPod" .) (include "kiln.ovsPod" .)) }}}
            {{- end }}
            {{- end }}
          {{- include "kiln.privileges" list | nindent 10 }}
          resources: {{ toJson .Values.cobaltcore.resources }}
          volumeMounts: [{name: run, mountPath: /run/kiln}]
      volumes: [{name: run, emptyDir: {medium: Memory}}]
{{- end }}
