package observe

import (
	"encoding/hex"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// WatchedSet, with _ip4 or _ip6, names the Address_Set of those whose allowed connections are recorded.
const WatchedSet = "kiln_observed"

// ParseNetwork takes a member of that set, or the address of a Filter: a network, or one address.
func ParseNetwork(text string) (netip.Prefix, error) {
	if strings.Contains(text, "/") {
		return netip.ParsePrefix(text)
	}
	address, err := netip.ParseAddr(text)
	return netip.PrefixFrom(address, address.BitLen()), err
}

const markPrefix = WatchedSet + "_namespace_"

// MarkOf names the empty Address_Set that tells the hosts that WatchedSet has all of a namespace's Pods.
func MarkOf(namespace string) string { return markPrefix + hex.EncodeToString([]byte(namespace)) }

// NamespaceOfMark is the reverse of MarkOf.
func NamespaceOfMark(set string) (namespace string, ok bool) {
	text, isMark := strings.CutPrefix(set, markPrefix)
	if !isMark {
		return "", false
	}
	name, err := hex.DecodeString(text)
	return string(name), err == nil
}

// LabelsKey holds a Pod's labels in the external_ids of its port, where the hosts do not read one another's Pods.
const LabelsKey = "kiln-labels"

// longestLabels bounds what a tenant can have each record hold.
const longestLabels = 2048

// FormatLabels is like "app=web,tier=front". It leaves out those that do not fit, or could not be read back.
func FormatLabels(labels map[string]string) string {
	var text []byte
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pair := key + "=" + labels[key] + ","
		if len(text)+len(pair) <= longestLabels && strings.Count(pair, ",") == 1 && !strings.Contains(key, "=") {
			text = append(text, pair...)
		}
	}
	return strings.TrimSuffix(string(text), ",")
}

// ParseLabels is the reverse of FormatLabels.
func ParseLabels(text string) map[string]string {
	if text == "" {
		return nil
	}
	labels := map[string]string{}
	for pair := range strings.SplitSeq(text[:min(len(text), longestLabels)], ",") {
		key, value, _ := strings.Cut(pair, "=")
		labels[key] = value
	}
	return labels
}

// DrawnKey, among a Port_Binding's external_ids, has its dynamic addresses. A host names ends by those, and has no Northbound.
const DrawnKey = "kiln-dynamic-addresses"
