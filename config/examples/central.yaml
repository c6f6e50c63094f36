# One of three central hosts. The others differ in name and in their own address.
role: all
name: a
manifests: /etc/kiln/manifests
encap-ip: 192.0.2.1

raft-addr: 192.0.2.1:6643
raft-peers:
  - a=192.0.2.1:6643
  - b=192.0.2.2:6643
  - c=192.0.2.3:6643
# For workers.
sb-listen: pssl:6642

# From `kiln pki issue --central a`.
tls-cert: /etc/kiln/pki/a.crt
tls-key: /etc/kiln/pki/a.key
tls-ca: /etc/kiln/pki/ca.crt
