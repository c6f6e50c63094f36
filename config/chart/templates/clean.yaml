{{- if .Values.clean }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kiln-clean, namespace: {{ .Release.Namespace }}, labels: {{ include "kiln.labels" "clean" }}}
spec:
  # With more, Helm would not wait for the last Node.
  updateStrategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector: {matchLabels: {{ include "kiln.labels" "clean" }}}
  template:
    metadata: {labels: {{ include "kiln.labels" "clean" }}}
    spec:
      {{- include "kiln.hostPod" . | nindent 6 }}
      {{- include "kiln.everyNode" . | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      hostPID: true
      securityContext: {seLinuxOptions: {type: spc_t}}
      initContainers:
        - name: clean
          {{- include "kiln.image" . | nindent 10 }}
          args: [pod, clean]
          {{- include "kiln.privileges" (list "SYS_ADMIN" "NET_ADMIN" "NET_RAW" "DAC_OVERRIDE") | nindent 10 }}
          volumeMounts:
            {{- include "kiln.nodeMounts" . | nindent 12 }}
            - {name: central-data, mountPath: /var/lib/kiln-central}
            - {name: ovs-data, mountPath: /var/lib/openvswitch}
            - {name: tun, mountPath: /dev/net}
            - {name: tmp, mountPath: /tmp}
      # The Pod is ready once its host is clean.
      containers:
        - name: done
          {{- include "kiln.image" . | nindent 10 }}
          command: [sleep, "2147483647"]
          {{- include "kiln.privileges" list | nindent 10 }}
      volumes:
        {{- include "kiln.nodeVolumes" . | nindent 8 }}
        - {name: central-data, {{ include "kiln.hostPath" .Values.paths.centralData }}}
        - {name: ovs-data, {{ include "kiln.hostPath" .Values.paths.ovsData }}}
        - {name: tun, {{ include "kiln.hostPath" "/dev/net" }}}
        - {name: tmp, emptyDir: {}}
{{- end }}
