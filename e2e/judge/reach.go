package judge

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/agent/plan"
	"kiln/agent/reach"
	"kiln/agent/trace"
	of "kiln/datapath/openflow"
)

// Network returns what `kiln reach` and `kiln plan` start from. Zones have only objects.
func (c *Cluster) Network() reach.Network {
	n := reach.Network{Objects: c.store.View().Objects}
	if c.Mode == Central {
		n.North, n.South = c.Databases()
	}
	return n
}

// Model returns a new one of the cluster.
func (c *Cluster) Model() *plan.Model {
	return plan.NewModel(plan.Settings{Settings: c.settings(c.sites[0])}, c.Network())
}

// Analysis returns the fate of all packets.
func (c *Cluster) Analysis() *reach.Analysis {
	c.t.Helper()
	if c.analysis != nil {
		return c.analysis
	}
	n := c.Network()
	var err error
	if c.Mode == Zones {
		model := c.Model()
		n, err = model.Settle(c.t.Context())
		c.check(err)
		c.hasDoubts = len(model.ZoneNotes()) > 0
	}
	c.analysis, err = reach.NewSpace().Analyze(c.t.Context(), n)
	c.check(err)
	return c.analysis
}

// crossCheck fails the test if the analysis of all packets differs from the trace of one.
// It passes over what the two do not both claim: forged sources, an end that dials itself, what a host sends out,
// and an answer about zones that says that it is not exact.
func (c *Cluster) crossCheck(p Packet, result trace.Result, paths []trace.Path) {
	c.t.Helper()
	// A planted panic is only in the zones, and not in their model.
	isPlanted := c.Mode == Zones && c.Panics != nil
	if !c.ChecksReach || p.Source != "" || result.Omitted > 0 || isPlanted {
		return
	}
	a := c.Analysis()
	if c.hasDoubts {
		return
	}
	connection := reach.Connection{From: reach.End{Kind: reach.KindOutside}, Protocol: uint8(of.TCP), Dialled: result.To}
	source, _ := netip.ParseAddr(p.From)
	sender := c.networkOn(c.hostFor(p)).PortFor(p.From)
	for _, e := range a.Ends() {
		own := slices.IndexFunc(e.Addresses, func(ip netip.Addr) bool { return ip.Is4() == result.To.Addr().Is4() })
		if e.Port == sender && own >= 0 {
			connection.From, source = e, cmp.Or(result.Source, e.Addresses[own])
		}
	}
	if !source.IsValid() {
		return
	}
	connection.Source = netip.AddrPortFrom(source, 0)
	ends, hasSender := a.Targets(connection)
	var got, want []string
	for _, e := range ends {
		got = append(got, e.Port)
	}
	for _, path := range paths {
		isOutside := strings.Contains(path.Summary, "sends it out") || strings.Contains(path.Summary, "physical network")
		if path.Verdict == trace.Delivered && isOutside {
			want = append(want, "")
		} else if path.Verdict == trace.Delivered {
			want = append(want, path.Port)
		}
	}
	isFromHost := connection.From.Kind == objects.KindNode || connection.From.Kind == reach.KindOutside
	isUnclaimed := func(port string) bool {
		return port == connection.From.Port || isFromHost && (port == "" || strings.HasPrefix(port, "node-"))
	}
	got = slices.DeleteFunc(got, isUnclaimed)
	want = slices.DeleteFunc(want, isUnclaimed)
	slices.Sort(got)
	slices.Sort(want)
	// The analysis lets a client come by any host, and so a Local traffic policy or hints give it more backends.
	hasMore := isFromHost && !slices.ContainsFunc(want, func(port string) bool { return !slices.Contains(got, port) })
	if hasSender && !slices.Equal(got, slices.Compact(want)) && (!hasMore || !c.hasLocalService()) {
		c.t.Errorf("%+v: the trace delivers to %q (%s), and the analysis to %q", p, want, paths[0].Summary, got)
	}
}

func (c *Cluster) hasLocalService() bool {
	for _, slice := range c.store.View().Objects.List(objects.KindEndpointSlice) {
		if strings.Contains(objects.TextOf(slice.(*objects.EndpointSlice).Spec), "hints") {
			return true
		}
	}
	return slices.ContainsFunc(objects.ListOf[*objects.Service](c.store.View(), objects.KindService), func(s *objects.Service) bool {
		return s.Spec.ExternalTrafficPolicy == "Local" || s.Spec.TrafficDistribution != ""
	})
}
