package flows

import (
	"slices"
	"strings"

	"kiln/datapath/wireguard"
	"kiln/ovsdb/sb"
)

// encryptedZone begins the transport zones of a chassis that takes nothing in clear. An ovn-controller or an
// older kiln shares none of those, so it makes no tunnel there, and does not put its workloads' packets on the wire.
const encryptedZone = "kiln-encrypted:"

// publishedZones returns the transport zones for this host's row.
func publishedZones(zones []string, own wireguard.Announcement) (published []string) {
	if own.Stage != wireguard.On && !own.IsUnable {
		return zones
	}
	if len(zones) == 0 {
		return []string{encryptedZone}
	}
	for _, zone := range zones {
		published = append(published, encryptedZone+zone)
	}
	return published
}

// sharesZone goes by the transport zones that the other chassis was given. Two that have none share that.
func sharesZone(own []string, other sb.Chassis) bool {
	hasAny := len(own) > 0
	for published := range other.TransportZones().All() {
		zone := strings.TrimPrefix(published, encryptedZone)
		if slices.Contains(own, zone) {
			return true
		}
		hasAny = hasAny || zone != ""
	}
	return !hasAny
}
