{{/* Empty unless the DaemonSet has Pods of which none runs, as after an installation with a wrong image. */}}
{{- define "kiln.ovsIsBroken" -}}
{{- $status := (lookup "apps/v1" "DaemonSet" .Release.Namespace "kiln-ovs").status | default dict }}
{{- if and $status.desiredNumberScheduled (not $status.numberReady) }}
{{- /* One that is not ready may still forward, as when its Node has lost the API server. */}}
{{- $isRunning := false }}
{{- range (lookup "v1" "Pod" .Release.Namespace "").items }}
{{- if and (hasPrefix "kiln-ovs-" .metadata.name) (dig "state" "running" "" (first (dig "status" "containerStatuses" (list dict) .))) }}
{{- $isRunning = true }}
{{- end }}
{{- end }}
{{- if not $isRunning }}true{{ end }}
{{- end }}
{{- end }}

{{- define "kiln.ovsPod" -}}
{{- /* With another image, `helm upgrade --wait` would wait for Pods that only the operator replaces. */}}
{{- $present := dig "spec" "template" "spec" "containers" (list dict) (lookup "apps/v1" "DaemonSet" .Release.Namespace "kiln-ovs") }}
{{- $kept := ternary (first $present).image "" (empty (include "kiln.ovsIsBroken" .)) }}
{{- $image := .Values.openVSwitch.image | default $kept | default .Values.image -}}
automountServiceAccountToken: false
# Its control sockets are named by its pids, and others must find those.
hostPID: true
securityContext: {seLinuxOptions: {type: spc_t}}
containers:
  - name: ovs
    {{- include "kiln.image" (dict "Values" (dict "image" $image "imagePullPolicy" .Values.imagePullPolicy)) | nindent 4 }}
    args: [pod, ovs]
    # Not in the template itself, which must be the same after a migration.
    env: [{name: MIGRATING, valueFrom: {configMapKeyRef: {name: kiln-cluster, key: migrating, optional: true}}}]
    readinessProbe: {exec: {command: [ovs-vsctl, --timeout=5, get, Open_vSwitch, ., datapath_types]}, periodSeconds: 10, timeoutSeconds: 10}
    {{- include "kiln.privileges" (list "NET_ADMIN" "NET_RAW" "NET_BROADCAST" "DAC_OVERRIDE") | nindent 4 }}
    resources: {{ toJson .Values.openVSwitch.resources }}
    volumeMounts:
      - {name: ovs-run, mountPath: /run/openvswitch}
      - {name: ovs-data, mountPath: /var/lib/openvswitch}
      - {name: tun, mountPath: /dev/net}
      - {name: tmp, mountPath: /tmp}
volumes:
  - {name: ovs-run, {{ include "kiln.hostPath" .Values.paths.ovsRun }}}
  - {name: ovs-data, {{ include "kiln.hostPath" .Values.paths.ovsData }}}
  - {name: tun, {{ include "kiln.hostPath" "/dev/net" }}}
  - {name: tmp, emptyDir: {}}
{{- end }}

{{- if and .Values.openVSwitch.enabled (include "kiln.hasCentral" .) }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kiln-ovs, namespace: {{ .Release.Namespace }}, labels: {{ include "kiln.labels" "ovs" }}}
spec:
  # A restart interrupts the Node's traffic, so that is left to the operator.
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {{ include "kiln.labels" "ovs" }}}
  template:
    metadata: {labels: {{ include "kiln.labels" "ovs" }}}
    spec:
      {{- include "kiln.hostPod" . | nindent 6 }}
      {{- include "kiln.everyNode" . | nindent 6 }}
      {{- include "kiln.ovsPod" . | nindent 6 }}
{{- if include "kiln.ovsIsBroken" . }}
---
# Helm deletes the broken DaemonSet and its Pods to make room for this hook, deletes the hook, and then makes the one above.
# Unlike an update strategy, that is not repeated by a rollback to this revision.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kiln-ovs
  namespace: {{ .Release.Namespace }}
  annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded,hook-failed"}
spec:
  selector: {matchLabels: {{ include "kiln.labels" "ovs-reset" }}}
  template:
    metadata: {labels: {{ include "kiln.labels" "ovs-reset" }}}
    spec:
      nodeSelector: {kiln/no-node: "true"}
      containers: [{name: none, image: {{ quote .Values.image }}}]
{{- end }}
{{- end }}
