{{- if include "kiln.hasCentral" . }}
{{- $isCentral := eq .Values.mode "central" }}
{{- $component := ternary "central" "manager" $isCentral }}
{{- $name := printf "kiln-%s" $component }}
{{- $controlPlane := "node-role.kubernetes.io/control-plane" }}

{{- /* These Pods have rights over the whole network, so they keep to the control plane's Nodes if there are any. */}}
{{- $selector := merge (dict "kubernetes.io/os" "linux") .Values.central.nodeSelector }}
{{- $fitting := 0 }}
{{- $ofControlPlane := 0 }}
{{- $nodes := lookup "v1" "Node" "" "" }}
{{- range $nodes.items }}
{{- $labels := .metadata.labels | default dict }}
{{- $fits := true }}
{{- range $key, $value := $selector }}{{ $fits = and $fits (hasKey $labels $key) (eq (get $labels $key) $value) }}{{ end }}
{{- if $fits }}{{ $fitting = add1 $fitting }}{{ end }}
{{- if and $fits (hasKey $labels $controlPlane) }}{{ $ofControlPlane = add1 $ofControlPlane }}{{ end }}
{{- end }}
{{- $keepsToControlPlane := and (not .Values.central.nodeSelector) (ge $ofControlPlane (max 1 .Values.central.replicas)) }}
{{- if $keepsToControlPlane }}{{ $fitting = $ofControlPlane }}{{ end }}

{{- /* An upgrade while a Node is away must not shrink the cluster. */}}
{{- $present := dig "spec" "replicas" 1 (lookup "apps/v1" "StatefulSet" .Release.Namespace $name) }}
{{- $replicas := .Values.central.replicas | default (max $present (ternary 1 3 (and (not (empty $nodes)) (lt $fitting 3)))) }}
apiVersion: apps/v1
{{- /* A Deployment would place a Pod's successor while that still holds its Node, and so away from its disk. */}}
kind: StatefulSet
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, labels: {{ include "kiln.labels" $component }}}
spec:
  replicas: {{ $replicas }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  minReadySeconds: 3
  selector: {matchLabels: {{ include "kiln.labels" $component }}}
  template:
    metadata: {labels: {{ include "kiln.labels" $component }}}
    spec:
      {{- include "kiln.hostPod" . | nindent 6 }}
      serviceAccountName: kiln-pod-{{ $component }}
      priorityClassName: system-cluster-critical
      nodeSelector: {{ toJson $selector }}
      affinity:
        nodeAffinity:
          {{- if $keepsToControlPlane }}
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: {{ $controlPlane }}, operator: Exists}]}]
          {{- end }}
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 100, preference: {matchExpressions: [{key: node-restriction.kubernetes.io/kiln-central, operator: Exists}]}}
            - {weight: 20, preference: {matchExpressions: [{key: {{ $controlPlane }}, operator: Exists}]}}
      tolerations:
        - {key: {{ $controlPlane }}, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        # No Node is ready before kiln runs.
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node.kubernetes.io/network-unavailable, operator: Exists}
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
        - {key: node.cluster.x-k8s.io/uninitialized, operator: Exists}
        {{- if $isCentral }}
        # A copy of the databases stays with its disk, while that Node is drained or down.
        - {key: node.kubernetes.io/unschedulable, operator: Exists}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute}
        {{- end }}
        {{- range .Values.central.tolerations }}
        - {{ toJson . }}
        {{- end }}
      securityContext: {runAsUser: 65532, runAsGroup: 65532{{ if $isCentral }}, seLinuxOptions: {type: spc_t}{{ end }}}
      {{- if $isCentral }}
      initContainers:
        - name: own-data
          {{- include "kiln.image" . | nindent 10 }}
          command: [chown, "65532:65532", /var/lib/kiln]
          {{- include "kiln.privileges" (list "CHOWN") | nindent 10 }}
            runAsUser: 0
          volumeMounts: [{name: data, mountPath: /var/lib/kiln}]
      {{- end }}
      containers:
        - name: kiln
          {{- include "kiln.image" . | nindent 10 }}
          args:
            - pod
            - {{ $component }}
            - {{ include "kiln.httpAddr" (list . .Values.metrics.centralPort) }}
            {{- include "kiln.remoteFlags" . | indent 12 }}
            {{- include "kiln.besideFlags" . | indent 12 }}
            {{- include "kiln.settings" (list . "central") | indent 12 }}
          env:
            {{- include "kiln.environment" . | nindent 12 }}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          # These keep a second Pod, and any other's hostPort, off the Node.
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.centralPort }}}
            {{- if $isCentral }}
            - {name: southbound, containerPort: {{ .Values.central.southboundPort }}}
            - {name: raft, containerPort: {{ .Values.central.raftPort }}}
            {{- end }}
          {{- include "kiln.probes" .Values.metrics.centralPort | nindent 10 }}
          {{- include "kiln.privileges" list | nindent 10 }}
          resources: {{ toJson .Values.central.resources }}
          volumeMounts:
            - {name: run, mountPath: /run/kiln}
            - {name: data, mountPath: /var/lib/kiln}
            {{- range .Values.central.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: run, emptyDir: {medium: Memory}}
        - {name: data, {{ ternary (include "kiln.hostPath" .Values.paths.centralData) "emptyDir: {}" $isCentral }}}
        {{- range .Values.central.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {{ include "kiln.labels" $component }}}
{{- end }}
