// Package cobaltcore serves CobaltCore's OVNChassis.
//
// The Operator reads OVNChassis, OVNCentrals and Nodes, and writes one ChassisAssignment for each Node that is selected. That is
// named as the Node, so a Node has one at most. The Follower on the Node makes the host follow its spec, and reports in its status.
// An assignment outlasts the label, the OVNChassis and the OVNCentral: it goes only when the host has reported that it has left.
//
// With another central than kiln's, the Operator also keeps DaemonSets on just the assigned Nodes. The kubelet gives those Pods the
// client certificate, so nothing of kiln's may read Secrets.
package cobaltcore
