# A physical network, and the ways out of the cluster. Adapt the interface and the addresses before use.
apiVersion: kubeovn.io/v1
kind: ProviderNetwork
metadata: {name: lan}
spec: {defaultInterface: eth1}
---
apiVersion: kubeovn.io/v1
kind: Vlan
metadata: {name: lan-20}
spec: {provider: lan, id: 20}
---
apiVersion: kubeovn.io/v1
kind: Subnet
metadata: {name: external}
spec: {cidrBlock: 198.51.100.0/24, gateway: 198.51.100.1, vlan: lan-20, excludeIps: [198.51.100.1..198.51.100.99]}
---
apiVersion: kubeovn.io/v1
kind: VpcEgressGateway
metadata: {name: reports, namespace: office}
spec:
  replicas: 2
  externalSubnet: external
  externalIPs: [198.51.100.11, 198.51.100.12]
  selectors:
    - podSelector: {matchLabels: {app: reports}}
---
apiVersion: k8s.ovn.org/v1
kind: EgressIP
metadata: {name: payments}
spec:
  egressIPs: [192.0.2.50]
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: payments}}
---
apiVersion: k8s.ovn.org/v1
kind: EgressFirewall
metadata: {name: default, namespace: payments}
spec:
  egress:
    - {type: Allow, to: {dnsName: bank.example.com}, ports: [{protocol: TCP, port: 443}]}
    - {type: Deny, to: {cidrSelector: 0.0.0.0/0}}
---
apiVersion: k8s.ovn.org/v1
kind: EgressQoS
metadata: {name: default, namespace: voice}
spec:
  egress: [{dscp: 46}]
---
apiVersion: k8s.ovn.org/v1
kind: AdminPolicyBasedExternalRoute
metadata: {name: voice}
spec:
  from:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: voice}}
  nextHops:
    static: [{ip: 192.0.2.253, bfdEnabled: true}, {ip: 192.0.2.254, bfdEnabled: true}]
