{{- $ports := list (int .Values.central.southboundPort) (int .Values.central.raftPort) }}
{{- if eq (first $ports) (last $ports) }}{{ fail "central.southboundPort and central.raftPort must differ" }}{{ end }}
{{- if .Values.migrating }}
{{- if or (ne .Values.mode "central") (not .Values.openVSwitch.enabled) }}
{{- fail "a migration needs mode=central and openVSwitch.enabled=true" }}
{{- end }}
{{- range $ports }}
{{- if has . (list 6641 6642 6643 6644) }}{{ fail (printf "ovn-central has the port %d: use the values of kube-ovn.yaml" .) }}{{ end }}
{{- end }}
{{- else if not .Values.clean }}
{{- range (lookup "apps/v1" "DaemonSet" "" "").items }}
{{- if and (eq .metadata.name "kube-ovn-cni") (dig "status" "desiredNumberScheduled" 0 .) }}
{{- fail "Kube-OVN runs in this cluster, and kiln would cut its Pods off: use the values of kube-ovn.yaml until `kiln migrate kube-ovn` is done" }}
{{- end }}
{{- end }}
{{- end }}
{{- /* An upgrade that has lost the values of kube-ovn.yaml would cut the hosts off from the databases. */}}
{{- range dig "spec" "template" "spec" "containers" list (lookup "apps/v1" "StatefulSet" .Release.Namespace "kiln-central") }}
{{- range .ports }}
{{- if and (has .name (list "southbound" "raft")) (ne (int .containerPort) (int (get $.Values.central (printf "%sPort" .name)))) }}
{{- fail (printf "kiln runs with central.%sPort=%v: keep that value, and paths.ovsData" .name .containerPort) }}
{{- end }}
{{- end }}
{{- end }}
