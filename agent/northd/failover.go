package northd

import (
	"maps"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/ovsdb"
)

// quickBFD finds a chassis dead within 1.2 s, where Open vSwitch's defaults take 3 s.
// Many short intervals, rather than a few long ones, let a busy host be late with several packets.
var quickBFD = map[string]string{"bfd-min-rx": "200", "bfd-min-tx": "200", "bfd-mult": "6"}

// declareOwnGateways has its key while a port that kiln's controller made has a gateway to fail over to.
// A Northbound that only another client writes, such as Neutron, keeps the timing that its operators know.
func (n *northd) declareOwnGateways() *derive.Table[rows.Only, struct{}] {
	found := derive.NewSet[rows.Only](n.engine, "own gateways")
	derive.Each(n.groupOfPort, "own gateways", func(r *derive.Run, id ovsdb.UUID, group haGroup) {
		port := n.routerPortRows.OrZero(r, id)
		if group.members > 1 && port.ExternalIDs().Get(objects.OwnerKey) != "" {
			found.Add(r, rows.Only{})
		}
	})
	return derive.Distinct(found)
}

// hastenFailover adds to the options of SB_Global, from which both ends of each tunnel take their timing.
// The values multiply, so an operator who has set any gets none of kiln's.
func hastenFailover(options map[string]string) {
	for key := range options {
		if strings.HasPrefix(key, "bfd-") {
			return
		}
	}
	maps.Copy(options, quickBFD)
}
