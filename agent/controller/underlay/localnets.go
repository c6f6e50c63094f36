package underlay

import (
	"cmp"

	"kiln/agent/controller/hosts"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/ovsdb/nb"
)

// localnets joins Subnets to physical networks.
type localnets struct {
	feed      *feed.Feed
	site      site.Site
	switches  *owned.Switches
	vlans     *Vlans
	layouts   *derive.Table[string, *objects.Layout]
	nodeHosts *hosts.Hosts
	statuses  *status.Writer
}

// Declare joins Subnets to their physical networks, and writes the status of Vlans and ProviderNetworks.
func Declare(feed *feed.Feed, site site.Site, switches *owned.Switches, vlans *Vlans, layouts *derive.Table[string, *objects.Layout],
	nodeHosts *hosts.Hosts, statuses *status.Writer,
) {
	n := &localnets{feed: feed, site: site, switches: switches, vlans: vlans, layouts: layouts, nodeHosts: nodeHosts, statuses: statuses}
	borrowed := derive.Distinct(n.vlans.borrowed)
	lsp := nb.LogicalSwitchPortTable
	derive.Each(n.layouts, "localnet", func(r *derive.Run, name string, l *objects.Layout) {
		wire, ok := n.vlans.WireOf(r, l)
		if !ok || l.Vlan == "" && !borrowed.Has(r, name) {
			return
		}
		owner := objects.KindSubnet.Named(name)
		n.switches.AddPort(r, name, owned.LocalnetOf(name), lsp.Type.Is("localnet"), lsp.Addresses.Is("unknown"),
			lsp.Tag.IsOrUnset(int64(wire.Tag)),
			lsp.Options.Is(map[string]string{"network_name": wire.Network}), owned.ExternalIDs.Is(owned.By(owner)))
	})
	users := derive.NewIndex(n.layouts, func(_ string, l *objects.Layout) (string, bool) { return l.Vlan, l.Vlan != "" })
	n.vlans.kind.DeclareStatus(n.statuses, func(r *derive.Run, p *status.Report[objects.VlanSpec, objects.VlanResult]) {
		t := n.vlans.tags.OrZero(r, p.Key)
		p.InForce = t.spec
		p.Fault = cmp.Or(p.Fault, t.Refusal)
		p.Result = objects.VlanResult{Subnets: users.Keys(r, p.Key.Name), Conflict: t.IsRefused()}
		p.InUse = new(len(p.Result.Subnets) > 0)
	})
	if n.site.Decides {
		n.declareProviders()
	}
}

// declareProviders only sums up: each host makes its own bridges.
func (n *localnets) declareProviders() {
	vlans := derive.NewIndex(n.vlans.tags, func(_ objects.Key, t tag) (string, bool) {
		return cmp.Or(t.spec, &objects.VlanSpec{}).Wire().Network, t.spec != nil
	})
	providers := status.Read[objects.ProviderSpec, objects.ProviderResult](n.feed, objects.KindProviderNetwork)
	providers.DeclareStatus(n.statuses, func(r *derive.Run, p *status.Report[objects.ProviderSpec, objects.ProviderResult]) {
		if p.InForce == nil {
			return
		}
		for _, vlan := range vlans.Keys(r, p.Key.Name) {
			p.Result.Vlans = append(p.Result.Vlans, vlan.Name)
		}
		for _, node := range n.nodeHosts.All.Keys(r, rows.Only{}) {
			h := n.nodeHosts.ByName.OrZero(r, node)
			switch fault, isKnown := h.Providers[p.Key.Name]; {
			case p.InForce.InterfaceOn(node, h.Labels) == "":
			case isKnown && fault == "":
				p.Result.ReadyNodes = append(p.Result.ReadyNodes, node)
			default:
				p.Result.NotReadyNodes = append(p.Result.NotReadyNodes, node)
				p.State = cmp.Or(p.State, status.Refuse(objects.ReasonNodeNotReady, "on %s: %s", node,
					cmp.Or(fault, "the host has not reported yet")))
			}
		}
		err := p.InForce.CheckOptions()
		if err != nil {
			p.State = cmp.Or(p.State, status.Refuse(objects.ReasonInvalid, "%v", err))
		}
		p.Result.Ready = len(p.Result.NotReadyNodes) == 0
	})
}
