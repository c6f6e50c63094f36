{{- if include "kiln.hasCentral" . }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kiln-node, namespace: {{ .Release.Namespace }}, labels: {{ include "kiln.labels" "node" }}}
spec:
  updateStrategy: {rollingUpdate: {maxUnavailable: {{ toJson .Values.node.maxUnavailable }}}}
  selector: {matchLabels: {{ include "kiln.labels" "node" }}}
  template:
    metadata: {labels: {{ include "kiln.labels" "node" }}}
    spec:
      {{- include "kiln.hostPod" . | nindent 6 }}
      {{- include "kiln.everyNode" . | nindent 6 }}
      serviceAccountName: kiln-pod-node
      # To tell an ovs-vswitchd that works from one that hangs.
      hostPID: true
      securityContext: {seLinuxOptions: {type: spc_t}}
      containers:
        - name: kiln
          {{- include "kiln.image" . | nindent 10 }}
          args:
            - pod
            - node
            {{- if eq .Values.mode "zones" }}
            - --zone
            {{- end }}
            - {{ include "kiln.httpAddr" (list . .Values.metrics.nodePort) }}
            {{- include "kiln.remoteFlags" . | indent 12 }}
            {{- include "kiln.pingerFlags" . | indent 12 }}
            {{- include "kiln.besideFlags" . | indent 12 }}
            {{- include "kiln.settings" (list . "node") | indent 12 }}
          env:
            {{- include "kiln.environment" . | nindent 12 }}
            {{- if .Values.cobaltcore.enabled }}
            - {name: FOLLOWS_ASSIGNMENT, value: "true"}
            {{- end }}
          ports: [{name: metrics, containerPort: {{ .Values.metrics.nodePort }}}]
          # An update would replace all Pods at once if the central one's absence made them unready.
          {{- include "kiln.probes" .Values.metrics.nodePort | replace "/readyz" "/readyz/host" | nindent 10 }}
          # It enters Pods' network namespaces, configures links, captures, speaks BGP, and opens Open vSwitch's sockets.
          {{- include "kiln.privileges" (list "SYS_ADMIN" "NET_ADMIN" "NET_RAW" "NET_BIND_SERVICE" "DAC_OVERRIDE") | nindent 10 }}
          resources: {{ toJson .Values.node.resources }}
          volumeMounts:
            {{- include "kiln.nodeMounts" . | nindent 12 }}
            {{- range .Values.node.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "kiln.nodeVolumes" . | nindent 8 }}
        {{- range .Values.node.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
