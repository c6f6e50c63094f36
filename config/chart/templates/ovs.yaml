{{/* Empty unless the DaemonSet has Pods of which none works, as after an installation with a wrong image. */}}
{{- define "kiln.ovsIsBroken" -}}
{{- $status := (lookup "apps/v1" "DaemonSet" .Release.Namespace "kiln-ovs").status | default dict }}
{{- if and $status.desiredNumberScheduled (not $status.numberReady) }}true{{ end }}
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
  {{- if include "kiln.ovsIsBroken" . }}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 100%}}
  {{- else }}
  # A restart interrupts the Node's traffic, so that is left to the operator.
  updateStrategy: {type: OnDelete}
  {{- end }}
  selector: {matchLabels: {{ include "kiln.labels" "ovs" }}}
  template:
    metadata: {labels: {{ include "kiln.labels" "ovs" }}}
    spec:
      {{- include "kiln.hostPod" . | nindent 6 }}
      {{- include "kiln.everyNode" . | nindent 6 }}
      {{- include "kiln.ovsPod" . | nindent 6 }}
{{- end }}
