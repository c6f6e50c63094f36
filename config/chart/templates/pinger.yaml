{{/* Empty unless there are pingers. */}}
{{- define "kiln.pingerFlags" -}}
{{- if and .Values.pinger.enabled (include "kiln.hasCentral" .) (not (has "default-network" .Values.beside.leftToOthers)) }}
- --pinger-service={{ .Release.Namespace }}/kiln-pinger
{{- end }}
{{- end }}

{{- if include "kiln.pingerFlags" . }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kiln-pinger, namespace: {{ .Release.Namespace }}, labels: {{ include "kiln.labels" "pinger" }}}
spec:
  updateStrategy: {rollingUpdate: {maxUnavailable: 100%}}
  selector: {matchLabels: {{ include "kiln.labels" "pinger" }}}
  template:
    metadata: {labels: {{ include "kiln.labels" "pinger" }}}
    spec:
      {{- include "kiln.everyNode" . | nindent 6 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        sysctls: [{name: net.ipv4.ping_group_range, value: 65532 65532}]
      containers:
        # It has no readiness probe, as an installation must not wait for what it probes.
        - name: pinger
          {{- include "kiln.image" . | nindent 10 }}
          args: [pinger, "--host-ips=$(HOST_IPS)", "--dns={{ .Values.pinger.dns }}"]
          env: [{name: HOST_IPS, valueFrom: {fieldRef: {fieldPath: status.hostIPs}}}]
          ports: [{name: metrics, containerPort: 8080}]
          {{- include "kiln.privileges" list | nindent 10 }}
          resources: {{ toJson .Values.pinger.resources }}
---
# The node agents find the pingers in its EndpointSlices.
apiVersion: v1
kind: Service
metadata: {name: kiln-pinger, namespace: {{ .Release.Namespace }}, labels: {{ include "kiln.labels" "pinger" }}}
spec:
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  selector: {{ include "kiln.labels" "pinger" }}
  ports: [{name: metrics, port: 8080}]
{{- end }}
