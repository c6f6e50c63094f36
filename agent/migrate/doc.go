// Package migrate takes over a running Kube-OVN cluster, through its API server alone.
//
//  1. Node by node, kiln's Open vSwitch and node agent replace the Pod ovs-ovn. They follow Kube-OVN's Southbound.
//  2. kube-ovn-controller stops. kiln gets both databases, with Kube-OVN's rows marked as its own, and the Nodes follow its Southbound.
//  3. kiln's controller starts. To it, those rows are some that it wrote earlier: its first transaction changes the ones that it wants in
//     place, and deletes the rest. From here on there is no way back.
//  4. Node by node, kiln replaces kube-ovn-cni.
//
// Each host has at any time the whole flows of one state of the Northbound, and all states have the same tunnel keys. So a packet
// can pass only if one of them allows it, and the Plan has compared those states beforehand.
//
// The command keeps nothing. Each step first reads how far the cluster is, from the Nodes' labels and from the Pods' ConfigMap.
package migrate
