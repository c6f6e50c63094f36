package diagnose

import (
	"testing"

	"kiln/agent/derive/derivetest"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

func TestPortsThatWaitForNoHostAreNoFault(t *testing.T) {
	south := derivetest.NewDatabase(sb.Schema())
	datapath, port := ovsdb.NewUUID(), sb.PortBindingTable
	add := func(key int64, kind string, options map[string]string) ovsdb.Op {
		return ovsdb.Insert(port.Name, ovsdb.NewUUID(), port.LogicalPort.Is(kind), port.Type.Is(kind), port.Datapath.Is(datapath),
			port.TunnelKey.Is(key), port.Options.Is(options))
	}
	examine := func(ops ...ovsdb.Op) (r Report) {
		if err := south.Transact(t.Context(), ops...); err != nil {
			t.Fatal(err)
		}
		examineMappings(&r, south.Data)
		examineGateways(&r, south.Data)
		return r
	}
	r := examine(ovsdb.Insert("Datapath_Binding", datapath, sb.DatapathBindingTable.TunnelKey.Is(1)),
		add(1, "localnet", map[string]string{"network_name": "ext"}), add(2, "localport", nil),
		add(3, "virtual", map[string]string{"virtual-ip": "10.0.0.9", "virtual-parents": "a,b"}))
	if len(r.Findings) > 0 {
		t.Errorf("a reserved address or an unclaimed virtual port is a fault: %+v", r.Findings)
	}
	if r = examine(add(4, "chassisredirect", nil)); !r.Has(Gateway) {
		t.Errorf("a gateway port on no chassis is no fault: %+v", r.Findings)
	}
}
