# Made by `go generate ./config/...`. Do not edit.
---
# Source: kiln/templates/central.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: kiln-manager, namespace: kube-system}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: manager}}

---
# Source: kiln/templates/rights.yaml
apiVersion: v1
kind: ServiceAccount
metadata: {name: kiln-pod-node, namespace: kube-system}
---
# Source: kiln/templates/rights.yaml
apiVersion: v1
kind: ServiceAccount
metadata: {name: kiln-pod-manager, namespace: kube-system}
---
# Source: kiln/templates/record.yaml
# kiln fills these. They outlast an uninstall, as the databases on the hosts do.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kiln-cluster
  namespace: kube-system
  annotations: {helm.sh/resource-policy: keep}
data: {"mode":"zones"}

---
# Source: kiln/templates/remote.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tickets.kiln.internal
  annotations: {kiln.internal/namespace: "kube-system"}
spec:
  group: kiln.internal
  scope: Namespaced
  names: {kind: Ticket, plural: tickets, singular: ticket}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: Whoever may write the Ticket that is named after a command of kiln may run that command.
          properties: {digest: {type: string, maxLength: 64}}
---
# Source: kiln/templates/remote.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kiln-viewer}
rules: [{apiGroups: [kiln.internal], resources: [tickets], verbs: [create, patch], resourceNames: ["status","diagnose","trace","flows","topology","chassis-list","reach","plan","observe"]}]
---
# Source: kiln/templates/remote.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kiln-capture}
rules: [{apiGroups: [kiln.internal], resources: [tickets], verbs: [create, patch], resourceNames: ["capture"]}]
---
# Source: kiln/templates/remote.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kiln-admin}
rules: [{apiGroups: [kiln.internal], resources: [tickets], verbs: [create, patch], resourceNames: ["status","diagnose","trace","flows","topology","chassis-list","reach","plan","observe","get","suggest","capture","capture-port","db-backup","chassis-drain","chassis-undrain","chassis-delete","chassis-accept","nbctl","sbctl","vsctl","ofctl"]}]
---
# Source: kiln/templates/remote.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {"name":"kiln-remote-find"}
rules: [{"apiGroups":["apiextensions.k8s.io"],"resourceNames":["tickets.kiln.internal"],"resources":["customresourcedefinitions"],"verbs":["get"]}]
---
# Source: kiln/templates/remote.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {"name":"kiln-remote-manager"}
rules: [{"apiGroups":["kiln.internal"],"resources":["tickets"],"verbs":["get","delete"]}]
---
# Source: kiln/templates/remote.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {"name":"kiln-remote-node"}
rules: [{"apiGroups":["kiln.internal"],"resources":["tickets"],"verbs":["get"]}]
---
# Source: kiln/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {"name":"kiln-pod-node"}
rules:
  - {"apiGroups":[""],"resources":["nodes"],"verbs":["patch"]}
  - {"apiGroups":[""],"resources":["pods"],"verbs":["patch"]}
  - {"apiGroups":[""],"resources":["events"],"verbs":["create"]}
  - {"apiGroups":["policy.networking.k8s.io"],"resources":["adminnetworkpolicies"],"verbs":["list","watch"]}
  - {"apiGroups":["k8s.ovn.org"],"resources":["adminpolicybasedexternalroutes"],"verbs":["list","watch"]}
  - {"apiGroups":["kiln.internal"],"resources":["assertions"],"verbs":["list","watch"]}
  - {"apiGroups":["policy.networking.k8s.io"],"resources":["baselineadminnetworkpolicies"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["bgp-confs"],"verbs":["list","watch"]}
  - {"apiGroups":["policy.networking.k8s.io"],"resources":["clusternetworkpolicies"],"verbs":["list","watch"]}
  - {"apiGroups":[""],"resourceNames":["vpc-dns-config"],"resources":["configmaps"],"verbs":["list","watch"]}
  - {"apiGroups":["k8s.ovn.org"],"resources":["egressfirewalls"],"verbs":["list","watch"]}
  - {"apiGroups":["k8s.ovn.org"],"resources":["egressips"],"verbs":["list","watch"]}
  - {"apiGroups":["k8s.ovn.org"],"resources":["egressqoses"],"verbs":["list","watch"]}
  - {"apiGroups":["discovery.k8s.io"],"resources":["endpointslices"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ips"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ippools"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["iptables-dnat-rules"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["iptables-eips"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["iptables-fip-rules"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["iptables-snat-rules"],"verbs":["list","watch"]}
  - {"apiGroups":["kiln.internal"],"resources":["loadbalancerpools"],"verbs":["list","watch"]}
  - {"apiGroups":["kiln.internal"],"resources":["machines"],"verbs":["list","watch"]}
  - {"apiGroups":[""],"resources":["namespaces"],"verbs":["list","watch"]}
  - {"apiGroups":["networking.k8s.io"],"resources":["networkpolicies"],"verbs":["list","watch"]}
  - {"apiGroups":[""],"resources":["nodes"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ovn-dnat-rules"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ovn-eips"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ovn-fips"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ovn-snat-rules"],"verbs":["list","watch"]}
  - {"apiGroups":[""],"resources":["pods"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["provider-networks"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["qos-policies"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["router-lb-rules"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["security-groups"],"verbs":["list","watch"]}
  - {"apiGroups":[""],"resources":["services"],"verbs":["list","watch"]}
  - {"apiGroups":["apps"],"resources":["statefulsets"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["subnets"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["switch-lb-rules"],"verbs":["list","watch"]}
  - {"apiGroups":["kiln.internal"],"resources":["tunnelencryptions"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vips"],"verbs":["list","watch"]}
  - {"apiGroups":["kubevirt.io"],"resources":["virtualmachines"],"verbs":["list","watch"]}
  - {"apiGroups":["kubevirt.io"],"resources":["virtualmachineinstancemigrations"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vlans"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vpcs"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vpc-dnses"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vpc-egress-gateways"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vpc-nat-gateways"],"verbs":["list","watch"]}
---
# Source: kiln/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {"name":"kiln-pod-manager"}
rules:
  - {"apiGroups":[""],"resources":["events"],"verbs":["create"]}
  - {"apiGroups":[""],"resources":["services/status"],"verbs":["patch"]}
  - {"apiGroups":[""],"resources":["nodes/status"],"verbs":["patch"]}
  - {"apiGroups":["policy.networking.k8s.io"],"resources":["adminnetworkpolicies"],"verbs":["list","watch"]}
  - {"apiGroups":["policy.networking.k8s.io"],"resources":["adminnetworkpolicies/status"],"verbs":["patch"]}
  - {"apiGroups":["k8s.ovn.org"],"resources":["adminpolicybasedexternalroutes"],"verbs":["list","watch"]}
  - {"apiGroups":["k8s.ovn.org"],"resources":["adminpolicybasedexternalroutes/status"],"verbs":["patch"]}
  - {"apiGroups":["kiln.internal"],"resources":["assertions"],"verbs":["list","watch"]}
  - {"apiGroups":["kiln.internal"],"resources":["assertions/status"],"verbs":["patch"]}
  - {"apiGroups":["policy.networking.k8s.io"],"resources":["baselineadminnetworkpolicies"],"verbs":["list","watch"]}
  - {"apiGroups":["policy.networking.k8s.io"],"resources":["baselineadminnetworkpolicies/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["bgp-confs"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["bgp-confs/status"],"verbs":["patch"]}
  - {"apiGroups":["policy.networking.k8s.io"],"resources":["clusternetworkpolicies"],"verbs":["list","watch"]}
  - {"apiGroups":["policy.networking.k8s.io"],"resources":["clusternetworkpolicies/status"],"verbs":["patch"]}
  - {"apiGroups":[""],"resourceNames":["vpc-dns-config"],"resources":["configmaps"],"verbs":["list","watch"]}
  - {"apiGroups":["k8s.ovn.org"],"resources":["egressfirewalls"],"verbs":["list","watch"]}
  - {"apiGroups":["k8s.ovn.org"],"resources":["egressfirewalls/status"],"verbs":["patch"]}
  - {"apiGroups":["k8s.ovn.org"],"resources":["egressips"],"verbs":["list","watch"]}
  - {"apiGroups":["k8s.ovn.org"],"resources":["egressips/status"],"verbs":["patch"]}
  - {"apiGroups":["k8s.ovn.org"],"resources":["egressqoses"],"verbs":["list","watch"]}
  - {"apiGroups":["k8s.ovn.org"],"resources":["egressqoses/status"],"verbs":["patch"]}
  - {"apiGroups":["discovery.k8s.io"],"resources":["endpointslices"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ips"],"verbs":["list","watch","get","create","patch","delete"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ippools"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ippools/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["iptables-dnat-rules"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["iptables-dnat-rules/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["iptables-eips"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["iptables-eips/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["iptables-fip-rules"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["iptables-fip-rules/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["iptables-snat-rules"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["iptables-snat-rules/status"],"verbs":["patch"]}
  - {"apiGroups":["kiln.internal"],"resources":["loadbalancerpools"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kiln.internal"],"resources":["loadbalancerpools/status"],"verbs":["patch"]}
  - {"apiGroups":["kiln.internal"],"resources":["machines"],"verbs":["list","watch"]}
  - {"apiGroups":["kiln.internal"],"resources":["machines/status"],"verbs":["patch"]}
  - {"apiGroups":[""],"resources":["namespaces"],"verbs":["list","watch"]}
  - {"apiGroups":["networking.k8s.io"],"resources":["networkpolicies"],"verbs":["list","watch","patch"]}
  - {"apiGroups":[""],"resources":["nodes"],"verbs":["list","watch","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ovn-dnat-rules"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ovn-dnat-rules/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ovn-eips"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ovn-eips/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ovn-fips"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ovn-fips/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ovn-snat-rules"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["ovn-snat-rules/status"],"verbs":["patch"]}
  - {"apiGroups":[""],"resources":["pods"],"verbs":["list","watch","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["provider-networks"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["provider-networks/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["qos-policies"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["qos-policies/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["router-lb-rules"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["router-lb-rules/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["security-groups"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["security-groups/status"],"verbs":["patch"]}
  - {"apiGroups":[""],"resources":["services"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["apps"],"resources":["statefulsets"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["subnets"],"verbs":["list","watch","get","create","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["subnets/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["switch-lb-rules"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["switch-lb-rules/status"],"verbs":["patch"]}
  - {"apiGroups":["kiln.internal"],"resources":["tunnelencryptions"],"verbs":["list","watch","create"]}
  - {"apiGroups":["kiln.internal"],"resources":["tunnelencryptions/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vips"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vips/status"],"verbs":["patch"]}
  - {"apiGroups":["kubevirt.io"],"resources":["virtualmachines"],"verbs":["list","watch"]}
  - {"apiGroups":["kubevirt.io"],"resources":["virtualmachineinstancemigrations"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vlans"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vlans/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vpcs"],"verbs":["list","watch","get","create","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vpcs/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vpc-dnses"],"verbs":["list","watch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vpc-dnses/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vpc-egress-gateways"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vpc-egress-gateways/status"],"verbs":["patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vpc-nat-gateways"],"verbs":["list","watch","get","patch"]}
  - {"apiGroups":["kubeovn.io"],"resources":["vpc-nat-gateways/status"],"verbs":["patch"]}
  - {"apiGroups":["networking.k8s.io"],"resources":["servicecidrs"],"verbs":["list"]}
---
# Source: kiln/templates/remote.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {"name":"kiln-remote-find"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kiln-remote-find}
subjects: [{"apiGroup":"rbac.authorization.k8s.io","kind":"Group","name":"system:authenticated"}]
---
# Source: kiln/templates/remote.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {"name":"kiln-remote-manager"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kiln-remote-manager}
subjects: [{"kind":"ServiceAccount","name":"kiln-pod-manager","namespace":"kube-system"}]
---
# Source: kiln/templates/remote.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {"name":"kiln-remote-node"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kiln-remote-node}
subjects: [{"kind":"ServiceAccount","name":"kiln-pod-node","namespace":"kube-system"}]

---
# Source: kiln/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {"name":"kiln-pod-node"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kiln-pod-node}
subjects: [{kind: ServiceAccount, name: kiln-pod-node, namespace: kube-system}]
---
# Source: kiln/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {"name":"kiln-pod-manager"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kiln-pod-manager}
subjects: [{kind: ServiceAccount, name: kiln-pod-manager, namespace: kube-system}]
---
# Source: kiln/templates/remote.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {"name":"kiln-remote-call","namespace":"kube-system"}
rules: [{"apiGroups":[""],"resourceNames":["https:kiln-remote:"],"resources":["services/proxy"],"verbs":["create"]}]
---
# Source: kiln/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {"name":"kiln-pod-node","namespace":"kube-system"}
rules:
  - {"apiGroups":[""],"resourceNames":["kiln-cluster"],"resources":["configmaps"],"verbs":["get","list","watch"]}
---
# Source: kiln/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {"name":"kiln-pod-manager","namespace":"kube-system"}
rules:
  - {"apiGroups":[""],"resourceNames":["kiln-cluster"],"resources":["configmaps"],"verbs":["get","list","watch","patch"]}
---
# Source: kiln/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {"name":"kiln-pod-lease","namespace":"kube-system"}
rules:
  - {"apiGroups":["coordination.k8s.io"],"resources":["leases"],"verbs":["create"]}
  - {"apiGroups":["coordination.k8s.io"],"resourceNames":["kiln-manager"],"resources":["leases"],"verbs":["get","update"]}
---
# Source: kiln/templates/remote.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {"name":"kiln-remote-call","namespace":"kube-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kiln-remote-call}
subjects: [{"apiGroup":"rbac.authorization.k8s.io","kind":"Group","name":"system:authenticated"}]
---
# Source: kiln/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {"name":"kiln-pod-node","namespace":"kube-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kiln-pod-node}
subjects: [{kind: ServiceAccount, name: kiln-pod-node, namespace: kube-system}]
---
# Source: kiln/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {"name":"kiln-pod-manager","namespace":"kube-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kiln-pod-manager}
subjects: [{kind: ServiceAccount, name: kiln-pod-manager, namespace: kube-system}]
---
# Source: kiln/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {"name":"kiln-pod-lease","namespace":"kube-system"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kiln-pod-lease}
subjects: [{kind: ServiceAccount, name: kiln-pod-manager, namespace: kube-system}]

---
# Source: kiln/templates/pinger.yaml
# The node agents find the pingers in its EndpointSlices.
apiVersion: v1
kind: Service
metadata: {name: kiln-pinger, namespace: kube-system, labels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: pinger}}
spec:
  clusterIP: None
  ipFamilyPolicy: PreferDualStack
  selector: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: pinger}
  ports: [{name: metrics, port: 8080}]

---
# Source: kiln/templates/remote.yaml
apiVersion: v1
kind: Service
metadata: {name: kiln-remote, namespace: kube-system}
spec:
  clusterIP: None
  # A Pod that is not ready can say why.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: manager}
  ports: [{port: 6646}]
---
# Source: kiln/templates/node.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kiln-node, namespace: kube-system, labels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: node}}
spec:
  updateStrategy: {rollingUpdate: {maxUnavailable: "10%"}}
  selector: {matchLabels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: node}}
  template:
    metadata: {labels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: node}}
    spec:
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{operator: Exists}]
      serviceAccountName: kiln-pod-node
      # To tell an ovs-vswitchd that works from one that hangs.
      hostPID: true
      securityContext: {seLinuxOptions: {type: spc_t}}
      containers:
        - name: kiln
          image: "localhost/kiln:dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - pod
            - node
            - --zone
            - --http-addr=127.0.0.1:9110            
            - --remote-namespace=kube-system
            - --remote-port=6646
            - --remote-node-port=6647            
            - --pinger-service=kube-system/kiln-pinger                        
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: SOUTHBOUND_PORT, value: "6642"}
            - {name: RAFT_PORT, value: "6643"}
            - {name: CHOSEN_API_SERVERS, value: ""}
            - {name: RECORDED_API_SERVERS, valueFrom: {configMapKeyRef: {name: kiln-cluster, key: api-servers, optional: true}}}
            - {name: API_SERVERS, valueFrom: {configMapKeyRef: {name: kiln-cluster, key: first-api-servers, optional: true}}}
          ports: [{name: metrics, containerPort: 9110}]
          # An update would replace all Pods at once if the central one's absence made them unready.
          startupProbe: {httpGet: {host: 127.0.0.1, port: 9110, path: /healthz}, periodSeconds: 1, failureThreshold: 86400}
          readinessProbe: {httpGet: {host: 127.0.0.1, port: 9110, path: /readyz/host}, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {host: 127.0.0.1, port: 9110, path: /healthz}, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6}
          # It enters Pods' network namespaces, configures links, captures, speaks BGP, and opens Open vSwitch's sockets.
          securityContext:
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: ["SYS_ADMIN","NET_ADMIN","NET_RAW","NET_BIND_SERVICE","DAC_OVERRIDE"]}
            seccompProfile: {type: RuntimeDefault}
            appArmorProfile: {type: Unconfined}
          resources: {"requests":{"cpu":"50m","memory":"100Mi"}}
          volumeMounts:
            - {name: run, mountPath: /run/kiln}
            - {name: data, mountPath: /var/lib/kiln}
            - {name: ovs-run, mountPath: /run/openvswitch}
            - {name: netns, mountPath: /run/netns, mountPropagation: HostToContainer}
            - {name: cni-bin, mountPath: /opt/cni/bin}
            - {name: cni-conf, mountPath: /etc/cni/net.d}
      volumes:
        - {name: run, hostPath: {path: "/run/kiln", type: DirectoryOrCreate}}
        - {name: data, hostPath: {path: "/var/lib/kiln", type: DirectoryOrCreate}}
        - {name: ovs-run, hostPath: {path: "/run/openvswitch", type: DirectoryOrCreate}}
        - {name: netns, hostPath: {path: "/run/netns", type: DirectoryOrCreate}}
        - {name: cni-bin, hostPath: {path: "/opt/cni/bin", type: DirectoryOrCreate}}
        - {name: cni-conf, hostPath: {path: "/etc/cni/net.d", type: DirectoryOrCreate}}

---
# Source: kiln/templates/ovs.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kiln-ovs, namespace: kube-system, labels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: ovs}}
spec:
  # A restart interrupts the Node's traffic, so that is left to the operator.
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: ovs}}
  template:
    metadata: {labels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: ovs}}
    spec:
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{operator: Exists}]
      automountServiceAccountToken: false
      # Its control sockets are named by its pids, and others must find those.
      hostPID: true
      securityContext: {seLinuxOptions: {type: spc_t}}
      containers:
        - name: ovs
          image: "localhost/kiln:dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          args: [pod, ovs]
          # Not in the template itself, which must be the same after a migration.
          env: [{name: MIGRATING, valueFrom: {configMapKeyRef: {name: kiln-cluster, key: migrating, optional: true}}}]
          readinessProbe: {exec: {command: [ovs-vsctl, --timeout=5, get, Open_vSwitch, ., datapath_types]}, periodSeconds: 10, timeoutSeconds: 10}
          securityContext:
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: ["NET_ADMIN","NET_RAW","NET_BROADCAST","DAC_OVERRIDE"]}
            seccompProfile: {type: RuntimeDefault}
            allowPrivilegeEscalation: false
          resources: {"requests":{"cpu":"100m","memory":"100Mi"}}
          volumeMounts:
            - {name: ovs-run, mountPath: /run/openvswitch}
            - {name: ovs-data, mountPath: /var/lib/openvswitch}
            - {name: tun, mountPath: /dev/net}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: ovs-run, hostPath: {path: "/run/openvswitch", type: DirectoryOrCreate}}
        - {name: ovs-data, hostPath: {path: "/var/lib/kiln-openvswitch", type: DirectoryOrCreate}}
        - {name: tun, hostPath: {path: "/dev/net", type: DirectoryOrCreate}}
        - {name: tmp, emptyDir: {}}

---
# Source: kiln/templates/pinger.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kiln-pinger, namespace: kube-system, labels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: pinger}}
spec:
  updateStrategy: {rollingUpdate: {maxUnavailable: 100%}}
  selector: {matchLabels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: pinger}}
  template:
    metadata: {labels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: pinger}}
    spec:
      priorityClassName: system-node-critical
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{operator: Exists}]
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
          image: "localhost/kiln:dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          args: [pinger, "--host-ips=$(HOST_IPS)", "--dns=true"]
          env: [{name: HOST_IPS, valueFrom: {fieldRef: {fieldPath: status.hostIPs}}}]
          ports: [{name: metrics, containerPort: 8080}]
          securityContext:
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: []}
            seccompProfile: {type: RuntimeDefault}
            allowPrivilegeEscalation: false
          resources: {"requests":{"cpu":"1m","memory":"20Mi"}}
---
# Source: kiln/templates/central.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: kiln-manager, namespace: kube-system, labels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: manager}}
spec:
  replicas: 3
  serviceName: kiln-manager
  podManagementPolicy: Parallel
  minReadySeconds: 3
  selector: {matchLabels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: manager}}
  template:
    metadata: {labels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: manager}}
    spec:
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      serviceAccountName: kiln-pod-manager
      priorityClassName: system-cluster-critical
      nodeSelector: {"kubernetes.io/os":"linux"}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 100, preference: {matchExpressions: [{key: node-restriction.kubernetes.io/kiln-central, operator: Exists}]}}
            - {weight: 20, preference: {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]}}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        # No Node is ready before kiln runs.
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node.kubernetes.io/network-unavailable, operator: Exists}
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
        - {key: node.cluster.x-k8s.io/uninitialized, operator: Exists}
      securityContext: {runAsUser: 65532, runAsGroup: 65532}
      containers:
        - name: kiln
          image: "localhost/kiln:dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - pod
            - manager
            - --http-addr=127.0.0.1:9111            
            - --remote-namespace=kube-system
            - --remote-port=6646
            - --remote-node-port=6647                        
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: SOUTHBOUND_PORT, value: "6642"}
            - {name: RAFT_PORT, value: "6643"}
            - {name: CHOSEN_API_SERVERS, value: ""}
            - {name: RECORDED_API_SERVERS, valueFrom: {configMapKeyRef: {name: kiln-cluster, key: api-servers, optional: true}}}
            - {name: API_SERVERS, valueFrom: {configMapKeyRef: {name: kiln-cluster, key: first-api-servers, optional: true}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          # These keep a second Pod, and any other's hostPort, off the Node.
          ports:
            - {name: metrics, containerPort: 9111}
          startupProbe: {httpGet: {host: 127.0.0.1, port: 9111, path: /healthz}, periodSeconds: 1, failureThreshold: 86400}
          readinessProbe: {httpGet: {host: 127.0.0.1, port: 9111, path: /readyz}, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {host: 127.0.0.1, port: 9111, path: /healthz}, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6}
          securityContext:
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: []}
            seccompProfile: {type: RuntimeDefault}
            allowPrivilegeEscalation: false
          resources: {"requests":{"cpu":"100m","memory":"200Mi"}}
          volumeMounts:
            - {name: run, mountPath: /run/kiln}
            - {name: data, mountPath: /var/lib/kiln}
      volumes:
        - {name: run, emptyDir: {medium: Memory}}
        - {name: data, emptyDir: {}}
---
# Source: kiln/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: kiln-pod-node}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: ["nodes","pods"], operations: ["UPDATE"]}]
  matchConditions: [{name: caller, expression: "request.userInfo.username == 'system:serviceaccount:kube-system:kiln-pod-node'"}]
  variables:
    - name: old_annotations
      expression: "oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
    - name: annotations
      expression: "has(object.metadata.annotations) ? object.metadata.annotations : {}"
    - name: changed_annotations
      expression: >-
        variables.old_annotations.filter(key, !(key in variables.annotations)) +
        variables.annotations.filter(key, !(key in variables.old_annotations) || variables.old_annotations[key] != variables.annotations[key])
    - name: old_labels
      expression: "oldObject != null && has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}"
    - name: labels
      expression: "has(object.metadata.labels) ? object.metadata.labels : {}"
    - name: changed_labels
      expression: >-
        variables.old_labels.filter(key, !(key in variables.labels)) +
        variables.labels.filter(key, !(key in variables.old_labels) || variables.old_labels[key] != variables.labels[key])
  validations:
    - message: kiln on a host changes only its own Node, and the Pods on it
      expression: >-
        request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue([]) ==
        [request.resource.resource == 'nodes' ? oldObject.metadata.name : oldObject.spec.?nodeName.orValue('')]
    - message: kiln on a host changes no label, and of its Node's annotations only those that a host reports
      expression: >-
        size(variables.changed_labels) == 0 && (request.resource.resource == 'pods' ||
        variables.changed_annotations.all(key, key in ["kiln/audit","kiln/drained","kiln/encap-ip","kiln/encryption","kiln/former-blocks","kiln/keeps-clients","kiln/listens","kiln/mtus","kiln/names","kiln/networks","kiln/providers","kiln/report","kiln/reserved","kiln/serves","kiln/silent","kiln/speaks","kiln/static-pods","kiln/wanted-blocks","ovn.kubernetes.io/chassis"]))
    - message: kiln does not change the spec, the owners or the finalizers of a Node or a Pod
      expression: >-
        object.spec == oldObject.spec && object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
    - message: a host can give its chassis only the name of its Node
      expression: >-
        request.resource.resource != 'nodes' || !('ovn.kubernetes.io/chassis' in variables.changed_annotations) ||
        variables.annotations[?'ovn.kubernetes.io/chassis'].orValue(object.metadata.name) == object.metadata.name
---
# Source: kiln/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: kiln-kubelet}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: ["nodes","nodes/status"], operations: ["CREATE","UPDATE"]}]
  matchConditions: [{name: caller, expression: "request.userInfo.username.startsWith('system:node:')"}]
  variables:
    - name: old_annotations
      expression: "oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
    - name: annotations
      expression: "has(object.metadata.annotations) ? object.metadata.annotations : {}"
    - name: changed_annotations
      expression: >-
        variables.old_annotations.filter(key, !(key in variables.annotations)) +
        variables.annotations.filter(key, !(key in variables.old_annotations) || variables.old_annotations[key] != variables.annotations[key])
    - name: old_labels
      expression: "oldObject != null && has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}"
    - name: labels
      expression: "has(object.metadata.labels) ? object.metadata.labels : {}"
    - name: changed_labels
      expression: >-
        variables.old_labels.filter(key, !(key in variables.labels)) +
        variables.labels.filter(key, !(key in variables.old_labels) || variables.old_labels[key] != variables.labels[key])
  validations:
    - message: a host can give its chassis only the name of its Node
      expression: >-
        request.resource.resource != 'nodes' || !('ovn.kubernetes.io/chassis' in variables.changed_annotations) ||
        variables.annotations[?'ovn.kubernetes.io/chassis'].orValue(object.metadata.name) == object.metadata.name
---
# Source: kiln/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: kiln-pod-central}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: ["nodes","pods"], operations: ["UPDATE"]}]
  matchConditions: [{name: caller, expression: "request.userInfo.username == 'system:serviceaccount:kube-system:kiln-pod-manager'"}]
  variables:
    - name: old_annotations
      expression: "oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
    - name: annotations
      expression: "has(object.metadata.annotations) ? object.metadata.annotations : {}"
    - name: changed_annotations
      expression: >-
        variables.old_annotations.filter(key, !(key in variables.annotations)) +
        variables.annotations.filter(key, !(key in variables.old_annotations) || variables.old_annotations[key] != variables.annotations[key])
    - name: old_labels
      expression: "oldObject != null && has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}"
    - name: labels
      expression: "has(object.metadata.labels) ? object.metadata.labels : {}"
    - name: changed_labels
      expression: >-
        variables.old_labels.filter(key, !(key in variables.labels)) +
        variables.labels.filter(key, !(key in variables.old_labels) || variables.old_labels[key] != variables.labels[key])
  validations:
    - message: kiln changes no label but its own
      expression: variables.changed_labels.all(key, key == 'node-restriction.kubernetes.io/kiln-central')
    - message: kiln does not change the spec, the owners or the finalizers of a Node or a Pod
      expression: >-
        object.spec == oldObject.spec && object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences

---
# Source: kiln/templates/remote.yaml
# A finalizer would keep a Ticket from all who share it, and an owner from being deleted. No right depends on this policy.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: kiln-tickets}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [kiln.internal], apiVersions: [v1], resources: [tickets], operations: [CREATE, UPDATE]}]
  validations:
    - message: a Ticket has no finalizers and no owners
      expression: size(object.metadata.?finalizers.orValue([])) + size(object.metadata.?ownerReferences.orValue([])) == 0
---
# Source: kiln/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: kiln-pod-node}
spec: {policyName: kiln-pod-node, validationActions: [Deny]}
---
# Source: kiln/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: kiln-kubelet}
spec: {policyName: kiln-kubelet, validationActions: [Deny]}
---
# Source: kiln/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: kiln-pod-central}
spec: {policyName: kiln-pod-central, validationActions: [Deny]}
---
# Source: kiln/templates/remote.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: kiln-tickets}
spec: {policyName: kiln-tickets, validationActions: [Deny]}
