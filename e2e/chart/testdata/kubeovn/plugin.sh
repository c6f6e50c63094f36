#!/bin/bash
# Plugs a Pod in as Kube-OVN does. The test has left its addresses in a file of its name.
set -eu
cat >/dev/null
vsctl="VSCTL --timeout=60 --db=unix:/run/openvswitch/db.sock"
veth=${CNI_CONTAINERID:0:12}_h
case $CNI_COMMAND in
VERSION) echo '{"cniVersion": "0.3.1", "supportedVersions": ["0.3.1"]}' ;;
DEL) $vsctl --if-exists del-port "$veth" ;;
ADD)
  pod=${CNI_ARGS#*K8S_POD_NAME=} pod=${pod%%;*}
  read -r ip mac <"DIR/pods/$pod"
  echo -n "$CNI_NETNS" >"DIR/pods/$pod.netns"
  ip link add "$veth" arp off mtu 1400 up type veth peer name eth0 address "$mac" mtu 1400 netns "$CNI_NETNS"
  nsenter --net="$CNI_NETNS" ip -batch - <<END
link set eth0 up
address add $ip/16 dev eth0
route add default via 10.16.0.1
END
  $vsctl add-port br-int "$veth" -- set interface "$veth" "external_ids:iface-id=$pod.default" external_ids:vendor=kube-ovn \
    "external_ids:pod_name=$pod" external_ids:pod_namespace=default "external_ids:pod_netns=$CNI_NETNS" "external_ids:ip=$ip"
  $vsctl wait-until interface "$veth" external_ids:ovn-installed=true
  echo '{"cniVersion": "0.3.1", "interfaces": [{"name": "eth0", "sandbox": "'"$CNI_NETNS"'"}],
    "ips": [{"version": "4", "interface": 0, "address": "'"$ip"'/16"}]}'
  ;;
esac
