package controller

import (
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// declareDHCP gives the Subnets that ask for it a row of options for each IP family.
func (c *controller) declareDHCP() {
	table := nb.DHCPOptionsTable
	options := c.ownByContent(table.Name)
	c.leases = derive.Map(c.segments, "DHCP", func(r *derive.Run, name string, blocks []objects.Block) (ids [2]ovsdb.UUID, _ bool) {
		spec, _ := c.specs.Get(r, name)
		for _, b := range blocks {
			if !spec.EnableDHCP {
				break
			}
			at, text, settings := 1, spec.DHCPv6Options, map[string]string{"server_id": gatewayMAC(name).String()}
			if gateway := b.Gateway.String(); b.Gateway.Is4() {
				at, text = 0, spec.DHCPv4Options
				settings = map[string]string{"server_id": gateway, "router": gateway, "server_mac": gatewayMAC(name).String(), "lease_time": "3600"}
				if spec.MTU != 0 {
					settings["mtu"] = textOf(spec.MTU)
				}
			}
			ids[at] = options.want(r, objects.KindSubnet.Named(name), table.CIDR.Is(b.CIDR.String()), table.Options.Is(overlay(settings, text)))
		}
		return ids, true
	})
}
