{{/* The labels of a component, which are also its selector. */}}
{{- define "kiln.labels" -}}
{app.kubernetes.io/name: kiln, app.kubernetes.io/component: {{ . }}}
{{- end }}

{{/* What all of kiln's Pods on the host's network have. */}}
{{- define "kiln.hostPod" -}}
hostNetwork: true
dnsPolicy: Default
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "kiln.image" -}}
image: {{ quote .Values.image }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* Where the DaemonSets run. */}}
{{- define "kiln.everyNode" -}}
priorityClassName: system-node-critical
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") .Values.node.nodeSelector | toJson }}
tolerations: [{operator: Exists}]
{{- end }}

{{/* A container's privileges, from its list of capabilities. */}}
{{- define "kiln.privileges" -}}
securityContext:
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL], add: {{ toJson . }}}
  seccompProfile: {type: RuntimeDefault}
  {{- if has "SYS_ADMIN" . }}
  appArmorProfile: {type: Unconfined}
  {{- else }}
  allowPrivilegeEscalation: false
  {{- end }}
{{- end }}

{{- define "kiln.hostPath" -}}
hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
{{- end }}

{{/* Flags, from (list $ "node") or (list $ "central"). A misspelt setting fails here, and not in a Pod. */}}
{{- define "kiln.settings" -}}
{{- $ := first . }}
{{- $known := ($.Files.Get "facts.yaml" | fromYaml).settings }}
{{- $own := list "role" "zone" "name" "data-dir" "run-dir" "http-addr" "sb-listen" "raft-addr" "raft-peers" "raft-join" "nb" "sb" "objects"
  "tls-cert" "tls-key" "tls-ca" "left-to-others" "cni-conf-file" "cni-chain"
  "kubeconfig" "manifests" "node-labels" "encap-ip" "ovs-run-dir" "cni-bin-dir" "cni-conf-dir"
  "remote-namespace" "remote-port" "remote-node-port" "pinger-service" }}
{{- range $key, $value := mergeOverwrite (deepCopy $.Values.settings) (index $.Values (last .)).settings }}
{{- if not (has $key $known) }}{{ fail (printf "%s is no setting of kiln. These are: %s" $key (join ", " $known)) }}{{ end }}
{{- if has $key $own }}{{ fail (printf "the setting %s is the chart's own, and cannot be given" $key) }}{{ end }}
{{- if kindIs "float64" $value }}{{ $value = int64 $value }}{{ end }}
- {{ printf "--%s=%s" $key (join "," $value) | replace "$" "$$" | quote }}
{{- end }}
{{- end }}

{{/* The API servers that the cluster names, with commas. Without a cluster there are none. */}}
{{- define "kiln.apiServers" -}}
{{- $slice := lookup "discovery.k8s.io/v1" "EndpointSlice" "default" "kubernetes" }}
{{- $servers := list }}
{{- range $slice.endpoints }}
{{- $format := ternary "[%s]:%v" "%s:%v" (eq $slice.addressType "IPv6") }}
{{- $servers = append $servers (printf $format (first .addresses) (first $slice.ports).port) }}
{{- end }}
{{- sortAlpha $servers | join "," }}
{{- end }}

{{- define "kiln.environment" -}}
- {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
- {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
- {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
- {name: SOUTHBOUND_PORT, value: {{ quote .Values.central.southboundPort }}}
- {name: RAFT_PORT, value: {{ quote .Values.central.raftPort }}}
{{- if .Values.migrating }}
- {name: MIGRATING, value: kube-ovn}
{{- end }}
- {name: CHOSEN_API_SERVERS, value: {{ join "," .Values.apiServers | quote }}}
- {name: RECORDED_API_SERVERS, valueFrom: {configMapKeyRef: {name: kiln-cluster, key: api-servers, optional: true}}}
- {name: API_SERVERS, valueFrom: {configMapKeyRef: {name: kiln-cluster, key: first-api-servers, optional: true}}}
{{- end }}

{{/* The flag for metrics and probes, from (list $ PORT). */}}
{{- define "kiln.httpAddr" -}}
--http-addr={{ ternary "" "127.0.0.1" (first .).Values.metrics.exposed }}:{{ last . }}
{{- end }}

{{/* A Pod may wait long for the others before it listens, so nothing kills it for that. */}}
{{- define "kiln.probes" -}}
startupProbe: {httpGet: {host: 127.0.0.1, port: {{ . }}, path: /healthz}, periodSeconds: 1, failureThreshold: 86400}
readinessProbe: {httpGet: {host: 127.0.0.1, port: {{ . }}, path: /readyz}, periodSeconds: 2, timeoutSeconds: 5}
livenessProbe: {httpGet: {host: 127.0.0.1, port: {{ . }}, path: /healthz}, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6}
{{- end }}

{{/* The volumes in which the role node works on the host. */}}
{{- define "kiln.nodeVolumes" -}}
- {name: run, {{ include "kiln.hostPath" "/run/kiln" }}}
- {name: data, {{ include "kiln.hostPath" .Values.paths.data }}}
- {name: ovs-run, {{ include "kiln.hostPath" .Values.paths.ovsRun }}}
- {name: netns, {{ include "kiln.hostPath" "/run/netns" }}}
- {name: cni-bin, {{ include "kiln.hostPath" .Values.paths.cniBin }}}
- {name: cni-conf, {{ include "kiln.hostPath" .Values.paths.cniConf }}}
{{- end }}

{{- define "kiln.nodeMounts" -}}
- {name: run, mountPath: /run/kiln}
- {name: data, mountPath: /var/lib/kiln}
- {name: ovs-run, mountPath: /run/openvswitch}
- {name: netns, mountPath: /run/netns, mountPropagation: HostToContainer}
- {name: cni-bin, mountPath: /opt/cni/bin}
- {name: cni-conf, mountPath: /etc/cni/net.d}
{{- end }}
