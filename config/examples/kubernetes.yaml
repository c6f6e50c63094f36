# A node of a Kubernetes cluster. A central host has the settings of central.yaml,
# with kubeconfig in the place of manifests.
role: node
name: w1
encap-ip: 192.0.2.11
sb: [ssl:192.0.2.1:6642, ssl:192.0.2.2:6642, ssl:192.0.2.3:6642]
kubeconfig: /etc/kiln/kubeconfig

# Labels of the Node decide what the host does.
#chassis-selector: openstack.c5c3.io/chassis=true
gateway-label: openstack.c5c3.io/gateway
# The Services of the API server and of the cluster's DNS.
probe-targets: [tcp:10.96.0.1:443, dns:kubernetes.default.svc.cluster.local@10.96.0.10]

tls-cert: /etc/kiln/pki/w1.crt
tls-key: /etc/kiln/pki/w1.key
tls-ca: /etc/kiln/pki/ca.crt
tls-central: [a, b, c]
