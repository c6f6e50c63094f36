{apiVersion: kubeovn.io/v1, kind: Vpc, metadata: {name: ovn-cluster, finalizers: [kubeovn.io/kube-ovn-controller]}, spec: {},
 status: {default: true, router: ovn-cluster, standby: true, tcpLoadBalancer: cluster-tcp-loadbalancer}}
---
{apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: ovn-default, finalizers: [kubeovn.io/kube-ovn-controller]},
 spec: {vpc: ovn-cluster, cidrBlock: 10.16.0.0/16, gateway: 10.16.0.1, excludeIps: [10.16.0.1], default: true, provider: ovn, protocol: IPv4,
  natOutgoing: true, gatewayType: distributed, gatewayNode: "", private: false, enableLb: true}}
---
{apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: join, finalizers: [kubeovn.io/kube-ovn-controller]},
 spec: {vpc: ovn-cluster, cidrBlock: 100.64.0.0/16, gateway: 100.64.0.1, excludeIps: [100.64.0.1], default: false, provider: ovn,
  protocol: IPv4, natOutgoing: false, gatewayType: distributed, gatewayNode: "", private: false}}
---
{apiVersion: kubeovn.io/v1, kind: SecurityGroup, metadata: {name: vault}, spec: {ingressRules: [{ipVersion: ipv4, priority: 1, policy: allow,
 protocol: tcp, portRangeMin: 80, portRangeMax: 80, remoteType: address, remoteAddress: 10.16.0.11}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: 10.96.0.80, selector: {app: web}, ports: [{port: 80}]}}
