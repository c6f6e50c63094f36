# The values for taking over a running Kube-OVN cluster. Nothing changes until you run `kiln migrate kube-ovn`.
migrating: true

# ovn-central has 6641 to 6644, often on the same hosts. Keep these afterwards.
central:
  southboundPort: 6652
  raftPort: 6653

# Where the Pod ovs-ovn has Open vSwitch's database. Keep this afterwards too.
paths:
  ovsData: /etc/origin/openvswitch
