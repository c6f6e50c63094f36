# A host that only runs workloads.
role: node
encap-ip: 192.0.2.11
sb:
  - tcp:192.0.2.1:6642
  - tcp:192.0.2.2:6642
  - tcp:192.0.2.3:6642
