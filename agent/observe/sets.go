package observe

// WatchedSet, with _ip4 or _ip6, names the Address_Set of those whose allowed connections are recorded.
const WatchedSet = "kiln_observed"

// LabelsKey holds a Pod's labels in the external_ids of its port, where the hosts do not read one another's Pods.
const LabelsKey = "kiln-labels"
