package judge_test

import (
	"fmt"
	"maps"
	"net/netip"
	"testing"
	"time"

	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/node/flows"
	"kiln/agent/objects"
	of "kiln/datapath/openflow"
	"kiln/e2e/judge"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

// openFlowsOn counts those of a host that is on the physical network, and has each gateway that it may have.
func openFlowsOn(host string, south *ovsdb.Snapshot) (count int) {
	n := flows.New(flows.Identity{Name: host, Bridge: "br-int"}, derivetest.Problems{})
	settings := flows.Settings{
		Identity: n.Identity, EncapIP: netip.MustParseAddr("198.51.100.1"), EncapTypes: []string{flows.Geneve},
		Announced: map[string]string{},
	}
	settings.ReadMappings("ext:br-ex")
	n.Settings.Set(rows.Only{}, settings)
	n.Bridges.Set("br-ex", struct{}{})
	n.TunnelField.Set(rows.Only{}, of.TunnelOption(0))
	const patch = "patch-br-int-to-localnet.external"
	n.Interfaces.Set(patch, vswitch.Interface{Name: patch, OFPort: 1})
	n.South.Pull(south)
	n.Engine.Settle(time.Now())
	n.PassFlows(func(_ of.FlowKey, _ flows.FlowPart, exists bool) {
		if exists {
			count++
		}
	})
	return count
}

// waysOut holds, for a tenant's name, the spec of its Vpc and then its other objects.
var waysOut = map[string]func(name string) []string{
	"enableExternal": func(name string) []string {
		return []string{
			"enableExternal: true", object(objects.KindOvnEip, name, ""),
			object(objects.KindOvnFip, name, "v4Ip: 10.1.0.5, ovnEip: "+name+", vpc: "+name),
			object(objects.KindOvnDnatRule, name, "v4Ip: 10.1.0.6, externalPort: '22', internalPort: '22', ovnEip: "+name+", vpc: "+name),
		}
	},
	"VpcNatGateway": func(name string) []string {
		return []string{
			"",
			object(objects.KindNATGateway, name, "externalSubnets: [external], selector: ['edge: here'], vpc: "+name+", subnet: net-"+name),
			object(objects.KindIptablesEIP, name, "externalSubnet: external, natGwDp: "+name),
			object(objects.KindIptablesFIPRule, name, "internalIp: 10.1.0.5, eip: "+name),
			object(objects.KindIptablesDnatRule, name, "internalIp: 10.1.0.6, externalPort: '22', internalPort: '22', eip: "+name),
		}
	},
	"VpcEgressGateway": func(name string) []string {
		spec := fmt.Sprintf("vpc: %s, externalSubnet: external, nodeSelector: [{matchLabels: {edge: here}}], "+
			"policies: [{snat: true, subnets: [net-%[1]s]}]", name)
		return []string{"", object(objects.KindEgressGateway, name+"/out", spec)}
	},
}

func TestEachRouterOnAnExternalSubnetCostsTheSame(t *testing.T) {
	type cost struct{ logicalFlows, openFlows, controllerSteps, northdSteps int }
	for kind, wayOut := range waysOut {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			c := judge.New(t, judge.Central)
			c.Apply("{kind: Node, metadata: {name: a, labels: {edge: here, "+objects.ExternalGatewayLabel+": 'true'}}, spec: {}}",
				object(objects.KindVlan, "flat", "provider: ext"), subnet("external", "cidrBlock: '172.20.0.0/24,fd20::/64', vlan: flat"))
			measure := func() cost {
				_, south := c.Databases()
				controller, northd := c.Steps()
				return cost{
					logicalFlows: south.Len(sb.LogicalFlowTable.Name), openFlows: openFlowsOn("a", south),
					controllerSteps: int(controller), northdSteps: int(northd),
				}
			}
			tenants := 0
			addTenant := func() {
				tenants++
				name := fmt.Sprint("t", tenants)
				own := wayOut(name)
				c.Apply(vpc(name, "namespaces: ["+name+"], "+own[0]),
					subnet("net-"+name, "default: true, cidrBlock: '10.1.0.0/24,fd01::/64', vpc: "+name))
				c.Apply(own[1:]...)
			}
			costOf := func(number int) cost {
				for tenants < number-1 {
					addTenant()
				}
				before := measure()
				addTenant()
				after := measure()
				return cost{
					logicalFlows: after.logicalFlows - before.logicalFlows, openFlows: after.openFlows - before.openFlows,
					controllerSteps: after.controllerSteps - before.controllerSteps, northdSteps: after.northdSteps - before.northdSteps,
				}
			}
			early, late := costOf(8), costOf(24)
			t.Logf("a further one costs %+v", early)
			if early != late || early.openFlows == 0 || c.Problems() != "" {
				t.Errorf("the 8th costs %+v, and the 24th %+v\n%s", early, late, c.Problems())
			}
		})
	}
}

func TestOnlyTheControllersGatewaysHastenBFD(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	expectTiming := func(want map[string]string) {
		t.Helper()
		_, south := c.Databases()
		got := map[string]string{}
		for global := range sb.SBGlobalTable.All(south) {
			for _, key := range []string{"bfd-min-rx", "bfd-min-tx", "bfd-mult"} {
				if value, isSet := global.Options().Lookup(key); isSet {
					got[key] = value
				}
			}
		}
		if !maps.Equal(got, want) {
			t.Errorf("the timing is %v, not %v", got, want)
		}
	}
	gateways, port := nb.GatewayChassisTable, nb.LogicalRouterPortTable
	c.Northbound(
		ovsdb.Insert("Gateway_Chassis", foreignRow("a"), gateways.Name.Is("a"), gateways.ChassisName.Is("a")),
		ovsdb.Insert("Gateway_Chassis", foreignRow("b"), gateways.Name.Is("b"), gateways.ChassisName.Is("b")),
		ovsdb.Insert("Logical_Router_Port", foreignRow("out"), port.Name.Is("out"), port.MAC.Is("02:00:00:00:00:01"),
			port.Networks.Is("192.0.2.1/24"), port.GatewayChassis.Is(foreignRow("a"), foreignRow("b"))),
		ovsdb.Insert("Logical_Router", foreignRow("theirs"), nb.LogicalRouterTable.Ports.Is(foreignRow("out"))))
	expectTiming(nil)

	c.Apply(object(objects.KindVlan, "flat", "provider: ext"), subnet("external", "cidrBlock: 172.20.0.0/24, vlan: flat"),
		vpc("red", "enableExternal: true"))
	expectTiming(map[string]string{"bfd-min-rx": "200", "bfd-min-tx": "200", "bfd-mult": "6"})

	own := map[string]string{"bfd-mult": "10"}
	north, _ := c.Databases()
	for global := range nb.NBGlobalTable.All(north) {
		c.Northbound(ovsdb.Update("NB_Global", global.UUID(), nb.NBGlobalTable.Options.Is(own)))
	}
	expectTiming(own)
}
