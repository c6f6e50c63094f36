# Read by the script build, beside the tree root that it has staged.
name: kiln
arch: ${ARCH}
version: ${VERSION}
section: net
maintainer: The kiln project
description: |
  software-defined network in one binary
  kiln is OVN's databases, northd and node agent, a controller for Kubernetes
  objects or static files, and a CNI plugin.
contents:
  - {src: root/usr/bin/kiln, dst: /usr/bin/kiln}
  - {src: kiln, dst: /usr/bin/kubectl-ko, type: symlink}
  - {src: root/opt/cni/bin/kiln, dst: /opt/cni/bin/kiln}
  - {src: ../../bin/kiln, dst: /usr/lib/cni/kiln, type: symlink}
  - {src: root/usr/lib/systemd/system/kiln.service, dst: /usr/lib/systemd/system/kiln.service}
  - {src: root/usr/lib/systemd/network/*, dst: /usr/lib/systemd/network/}
  - {src: root/usr/lib/systemd/networkd.conf.d/kiln.conf, dst: /usr/lib/systemd/networkd.conf.d/kiln.conf}
  - {src: root/usr/lib/NetworkManager/conf.d/kiln.conf, dst: /usr/lib/NetworkManager/conf.d/kiln.conf}
  - {src: root/etc/kiln/kiln.yaml, dst: /etc/kiln/kiln.yaml, type: config|noreplace}
  - {dst: /etc/kiln/manifests, type: dir}
  - {src: root/usr/share, dst: /usr/share, type: tree}
# A host with only central roles needs neither.
overrides:
  deb:
    recommends: [openvswitch-switch]
  rpm:
    recommends: [openvswitch]
scripts:
  postinstall: postinstall
  preremove: preremove
  postremove: postremove
