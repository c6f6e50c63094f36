package transit

import (
	"net/netip"

	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

func transitNameOf(t owned.RouteTable) string {
	if t.Table == "" {
		return transitOf(t.Vpc)
	}
	return transitOf(t.Vpc) + "/" + t.Table
}

func tableTransitOf(v *objects.Vpc, table string) Switch {
	return Switch{Name: transitNameOf(owned.RouteTable{Vpc: v.Name, Table: table}), Key: v.Status.TableKeys[table], Owner: v.Key()}
}

func (ps *Paths) AddTableTransits(r *derive.Run, v *objects.Vpc) {
	for _, table := range v.RouteTables() {
		t := tableTransitOf(v, table)
		own, hasZone := ps.zones.Get(r, ps.site.Node)
		if hasZone && t.Key != 0 {
			ps.AddSwitch(r, t, v.Name, Port{Name: t.Name + "/" + ps.site.Node, Key: own.ID}, map[string]string{"route_table": table})
		}
	}
}

// TableTransitToward is toward for a route that may be in a table. It returns the router's port too, if that matters.
func (ps *Paths) TableTransitToward(r *derive.Run, v *objects.Vpc, route objects.Route) (port string, via netip.Addr) {
	node := ps.farNodeOf(r, v.Name, route.Via)
	t := tableTransitOf(v, route.Table)
	z, isFar := ps.zones.Get(r, node)
	if !isFar || t.Key == 0 || !ps.zones.Has(r, ps.site.Node) {
		return "", ps.Toward(r, v.Name, route.Via)
	}
	far := Port{Name: t.Name + "/" + node, Key: z.ID}
	via = t.MAC(far).LinkLocal()
	far.Networks = []netip.Prefix{netip.PrefixFrom(via, via.BitLen())}
	ps.AddRemotePort(r, t, far, z.Chassis)
	return v.Name + "-" + t.Name, via
}

// TransitPortsOf returns the ports of a Vpc's router by which other zones send what it must route by a table.
func (ps *Paths) TransitPortsOf(table owned.RouteTable) []string {
	if ps.site.CoversAll() {
		return nil
	}
	return []string{table.Vpc + "-" + transitNameOf(table)}
}
