package trace_test

import (
	"testing"

	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
	"kiln/agent/trace"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

func TestPortsAndLoadBalancersAreFoundByTheirOwners(t *testing.T) {
	south, north := derivetest.NewDatabase(sb.Schema()), derivetest.NewDatabase(nb.Schema())
	ops := []ovsdb.Op{ovsdb.Insert("Datapath_Binding", id("d"), sb.DatapathBindingTable.TunnelKey.Is(1))}
	for i, port := range []struct{ name, owner, address string }{
		{name: "0-empty", owner: "Machine/shop/vm"},
		{name: "7f3a", owner: "Machine/shop/vm", address: "10.0.0.1"},
		{name: "guest.shop", owner: "Pod/shop/launcher", address: "10.0.0.2"},
		{name: "web.shop", owner: "Pod/shop/web", address: "10.0.0.3"},
		{name: "9c1d", owner: "Machine/shop/web", address: "10.0.0.4"},
	} {
		b := sb.PortBindingTable
		ops = append(ops, ovsdb.Insert(b.Name, id(port.name), b.LogicalPort.Is(port.name), b.Datapath.Is(id("d")),
			b.TunnelKey.Is(int64(i+1)), b.MAC.Is("02:00:00:00:00:01 "+port.address),
			b.ExternalIDs.Is(map[string]string{objects.OwnerKey: port.owner})))
	}
	if err := south.Transact(t.Context(), ops...); err != nil {
		t.Fatal(err)
	}
	for owner, vip := range map[string]string{"SwitchLBRule/front": "10.9.0.1:80", "RouterLBRule/front": "10.9.0.2:80"} {
		b := nb.LoadBalancerTable
		err := north.Transact(t.Context(), ovsdb.Insert("Load_Balancer", id(owner), b.Name.Is("tcp+"+vip),
			b.VIPs.Is(map[string]string{vip: ""}), b.ExternalIDs.Is(map[string]string{objects.OwnerKey: owner})))
		if err != nil {
			t.Fatal(err)
		}
	}
	network := trace.NewNetwork(north.Data, south.Data)
	for name, address := range map[string]string{
		"shop/vm": "10.0.0.1", "machine/shop/vm": "10.0.0.1", "shop/launcher": "10.0.0.2", "pod/shop/launcher": "10.0.0.2",
		"shop/web": "10.0.0.3", "machine/shop/web": "10.0.0.4", "switchlbrule/front": "10.9.0.1", "routerlbrule/front": "10.9.0.2",
		"pod/shop/vm": "", "machine/shop/launcher": "", "other/vm": "", "switchlbrule/back": "",
	} {
		result, err := network.Trace(trace.Query{From: "shop/vm", To: name})
		if address == "" && err == nil || address != "" && result.Packet != "ping from 10.0.0.1 to "+address {
			t.Errorf("%s should have the address %q, but the packet is %q: %v", name, address, result.Packet, err)
		}
	}
}
