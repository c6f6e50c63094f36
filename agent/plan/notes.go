package plan

import (
	"fmt"
	"strings"

	"kiln/agent/objects"
	"kiln/agent/reach"
)

// Notes say what no answer covers.
func (s Settings) Notes() []string {
	list := append([]string{}, s.Gaps...)
	if s.Left.Services {
		list = append(list, "Services are left to another proxy, so connections to their addresses are not covered")
	}
	if s.Left.Policies || s.Left.DefaultNetwork {
		list = append(list, "policies on the default network are left to another plugin, and are not covered")
	}
	return list
}

// Notes has those of the settings, and of zones.
func (m *Model) Notes() []string { return append(m.settings.Notes(), m.ZoneNotes()...) }

// ZoneNotes say where zones may differ from a settled model.
func (m *Model) ZoneNotes() (list []string) {
	if !m.settings.IsManager || m.Objects == nil {
		return nil
	}
	unread := m.controller.Unread()
	if len(unread) > 0 {
		const format = "NOT EXACT for %s, which kiln cannot read. A zone that has had an earlier version keeps that one's rules, " +
			"and this answer has those of a new zone"
		list = append(list, fmt.Sprintf(format, reach.Shorten(unread)))
	}
	for _, vpc := range objects.ListOf[*objects.Vpc](m.view(), objects.KindVpc) {
		if vpc.Status.InForce != nil && hasEqualHops(*vpc.Status.InForce) {
			const format = "%v has equal next hops, and each counts for each sender. A Node that has some of them uses only those"
			list = append(list, fmt.Sprintf(format, vpc.Key()))
		}
	}
	return list
}

func hasEqualHops(spec objects.VpcSpec) bool {
	for _, policy := range spec.PolicyRoutes {
		if strings.Contains(policy.NextHopIP, ",") {
			return true
		}
	}
	type destination struct{ table, network string }
	isRouted := map[destination]bool{}
	for _, route := range spec.StaticRoutes {
		to := destination{table: route.RouteTable, network: route.CIDR}
		if isRouted[to] {
			return true
		}
		isRouted[to] = true
	}
	return false
}
