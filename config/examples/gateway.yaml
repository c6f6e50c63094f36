# A host that leads to a physical network. Name the bridge of that network first:
#   ovs-vsctl set open . external_ids:ovn-bridge-mappings=physnet:br-ex
role: node
name: w1
encap-ip: 192.0.2.11
gateway: true
sb: [ssl:192.0.2.1:6642, ssl:192.0.2.2:6642, ssl:192.0.2.3:6642]

http-addr: 192.0.2.11:9476
probe-targets: [icmp:203.0.113.1, dns:example.com@203.0.113.53]

tls-cert: /etc/kiln/pki/w1.crt
tls-key: /etc/kiln/pki/w1.key
tls-ca: /etc/kiln/pki/ca.crt
tls-central: [a, b, c]
