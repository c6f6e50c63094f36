# What `make image` has built, under the name by which the Nodes find it.
image: localhost/kiln:dev
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# central or zones. A cluster does not change it under traffic.
mode: central

# HOST:PORT of the API servers. Helm finds them; `helm template` and Argo CD cannot.
apiServers: []

# Settings of `kiln run` for all Pods, such as {pod-cidr: 10.16.0.0/16, log-level: debug}.
settings: {}

# Whether the chart installs and upgrades the definitions of kiln's kinds. It never deletes them, and leaves those of others alone.
definitions: true

# The central Pods, or in zones the managers.
central:
  # 0 means 3 where there are three Nodes for them, and else 1.
  replicas: 0
  # On the hosts. A cluster does not change them under traffic.
  southboundPort: 6642
  raftPort: 6643
  # Empty means the control plane's Nodes, or any where there are none.
  nodeSelector: {}
  tolerations: []
  settings: {}
  resources: {requests: {cpu: 100m, memory: 200Mi}}
  # For the files that settings name, such as interconnect.
  volumes: []
  volumeMounts: []

node:
  # The Nodes that get kiln and Open vSwitch. A Node that loses such a label loses its network.
  nodeSelector: {}
  # How many Nodes an upgrade takes at once.
  maxUnavailable: 10%
  settings: {}
  resources: {requests: {cpu: 50m, memory: 100Mi}}
  volumes: []
  volumeMounts: []

openVSwitch:
  # Its Pod stands by on a host that has its own. Turn it off if all have.
  enabled: true
  # Empty means the one that it has, and at first `image`. Its Pods take a new one only when you delete them.
  image: ""
  resources: {requests: {cpu: 100m, memory: 100Mi}}

metrics:
  # Whether /metrics listens on the Node's address. Pods can then read it too, with the names of Subnets and hosts.
  exposed: false
  nodePort: 9110
  centralPort: 9111

# `kiln` and `kubectl ko` with only a kubeconfig. RBAC grants each command: see the ClusterRoles kiln-viewer, kiln-capture and kiln-admin.
remote:
  enabled: true
  # TCP, from the API servers to the central Pods, and from those to the Nodes.
  port: 6646
  nodePort: 6647
  # Who may find kiln and send it a request. That alone lets nobody run a command.
  subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]

# A Pod on each Node that probes the network as Pods see it.
pinger:
  enabled: true
  # Whether it probes the cluster's DNS.
  dns: true
  resources: {requests: {cpu: 1m, memory: 20Mi}}

# Sharing the cluster with another plugin.
beside:
  # Any of default-network, services and policies. kiln does not check that another plugin does these jobs.
  leftToOthers: []
  # A runtime takes the first in order of name. With none, kiln writes no conflist.
  cniConfFile: 01-kiln.conflist
  # The plugins that follow kiln in it, such as [cilium-cni].
  cniChain: []

# Serving CobaltCore's OVNChassis.
cobaltcore:
  enabled: false
  # Where the OVNChassis and OVNCentrals are. It must exist.
  namespace: openstack
  # named: each has the OVNCentral that it names, and the chart installs nothing else. own: all have kiln's.
  central: named
  resources: {requests: {cpu: 10m, memory: 50Mi}}

# Places on the hosts.
paths:
  cniBin: /opt/cni/bin
  cniConf: /etc/cni/net.d
  data: /var/lib/kiln
  centralData: /var/lib/kiln-central
  ovsData: /var/lib/kiln-openvswitch
  ovsRun: /run/openvswitch

# Leave the network to Kube-OVN until `kiln migrate kube-ovn` moves it. kube-ovn.yaml has the values that go with this.
migrating: false

# In place of kiln, install what cleans the hosts after it.
clean: false
