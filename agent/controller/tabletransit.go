package controller

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// The zone that has a route's next hop routes the packet once more, and must do so by the same
// table. So each table has a transit switch of its own, whose ports have only link-local addresses.

func (t vpcTable) transit() string {
	if t.table == "" {
		return transitOf(t.vpc)
	}
	return transitOf(t.vpc) + "/" + t.table
}

func tableTransitOf(v *objects.Vpc, table string) transit {
	return transit{vpcTable{v.Name, table}.transit(), v.Status.TableKeys[table], v.Key()}
}

// transitKeysOf returns what the manager has given a Vpc's main table, and its others.
func (c *controller) transitKeysOf(r *derive.Run, v *objects.Vpc) (int64, map[string]int64) {
	main, _ := c.transitKeys.Get(r, vpcTable{vpc: v.Name})
	others := map[string]int64{}
	for _, table := range tablesOf(v) {
		key, _ := c.transitKeys.Get(r, vpcTable{v.Name, table})
		others[table] = key.ID
	}
	return main.ID, others
}

func (c *controller) addTableTransits(r *derive.Run, v *objects.Vpc) {
	for _, table := range tablesOf(v) {
		t := tableTransitOf(v, table)
		own, hasZone := c.zones.Get(r, c.Zone)
		if hasZone && t.key != 0 {
			c.addTransit(r, t, v.Name, transitEnd{name: t.name + "/" + c.Zone, key: own.ID}, map[string]string{"route_table": table})
		}
	}
}

// tableTransitToward is toward for a route that may be in a table. It returns the router's port too, if that matters.
func (c *controller) tableTransitToward(r *derive.Run, v *objects.Vpc, route objects.Route) (port string, via netip.Addr) {
	node, t := c.farNodeOf(r, v.Name, route.Via), tableTransitOf(v, route.Table)
	z, isFar := c.zones.Get(r, node)
	if !isFar || t.key == 0 || !c.zones.Has(r, c.Zone) {
		return "", c.toward(r, v.Name, route.Via)
	}
	far := transitEnd{name: t.name + "/" + node, key: z.ID}
	via = t.mac(far).LinkLocal()
	far.networks = []netip.Prefix{netip.PrefixFrom(via, via.BitLen())}
	c.addFarEnd(r, t, far, z.chassis)
	return v.Name + "-" + t.name, via
}
