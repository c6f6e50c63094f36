package northd

import (
	"kiln/agent/derive"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
)

// declareTransitRouters is for routers with ports in several zones. A neighbour that one zone asks for answers in its own.
func (n *northd) declareTransitRouters() {
	n.claimOptions("Logical_Router_Port", "requested-chassis")
	routers := derive.NewSet[ovsdb.UUID](n.engine, "transit router")
	derive.Each(n.routerPorts, "transit router", func(r *derive.Run, _ ovsdb.UUID, p routerPort) {
		if p.zoneChassis != "" {
			routers.Add(r, p.router)
		}
	})
	n.onSome(derive.Distinct(routers), "answers for other zones", func(f flowSet) {
		f.add(pipeline.RouterInLookupNeighbor, 101, lflow.ARPOp.Is(arpReply), lookupARP, learn, lflow.FloodRemote, lflow.Next)
		f.add(pipeline.RouterInLookupNeighbor, 101, lflow.IsNDNA, lookupNA, learn, lflow.FloodRemote, lflow.Next)
	})
}
