# A host with databases of its own. The central hosts have `role: [db, manager]`.
zone: true
name: w1
encap-ip: 192.0.2.11
objects:
  - ssl:192.0.2.1:6642
  - ssl:192.0.2.2:6642
  - ssl:192.0.2.3:6642

# From `kiln pki issue w1`.
tls-cert: /etc/kiln/pki/w1.crt
tls-key: /etc/kiln/pki/w1.key
tls-ca: /etc/kiln/pki/ca.crt
tls-central: [a, b, c]
