package report

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller/address"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// blockRequests asks the manager for more addresses.
type blockRequests struct {
	engine      *derive.Engine
	site        site.Site
	nodes       *derive.Table[string, *objects.Node]
	layouts     *derive.Table[string, *objects.Layout]
	takenBlocks *derive.Table[string, []netip.Prefix]
	pools       *address.Pools
	assignments *derive.Table[objects.Key, address.Assignment]
	statuses    *status.Writer
}

// declareBlockRequests has a zone ask before its last block is full, so that no Pod need wait.
func declareBlockRequests(engine *derive.Engine, site site.Site, nodes *derive.Table[string, *objects.Node],
	layouts *derive.Table[string, *objects.Layout], takenBlocks *derive.Table[string, []netip.Prefix], pools *address.Pools,
	assignments *derive.Table[objects.Key, address.Assignment], statuses *status.Writer,
) {
	br := &blockRequests{
		engine: engine, site: site, nodes: nodes, layouts: layouts, takenBlocks: takenBlocks, pools: pools, assignments: assignments,
		statuses: statuses,
	}
	if br.site.Decides {
		return
	}
	waiting := derive.NewIndex(br.assignments, func(_ objects.Key, a address.Assignment) (string, bool) {
		return a.Port.Subnet, a.Reason == objects.ReasonSubnetFull
	})
	wishes := derive.NewCollector[rows.Only, string](br.engine, "wanted blocks")
	derive.Each(br.layouts, "wanted blocks", func(r *derive.Run, subnet string, l *objects.Layout) {
		own := br.takenBlocks.OrZero(r, subnet)
		count := 0
		for _, b := range l.Blocks {
			used, free := br.pools.Count(r, subnet, b.Gateway.Is4(), "")
			size := objects.Count(int(1) << (b.Gateway.BitLen() - zone.BlockBits(b.CIDR)))
			if subnet != objects.JoinSubnet && used != nil && (*used > 0 && *free < size/4 || *free == 0 && waiting.Count(r, subnet) > 0) {
				count = max(count, 1+len(slices.DeleteFunc(slices.Clone(own), func(p netip.Prefix) bool {
					return lflow.FamilyOf(p.Addr()) != lflow.FamilyOf(b.Gateway)
				})))
			}
		}
		if count > 0 {
			wishes.Emit(r, rows.Only{}, fmt.Sprint(subnet, "=", count))
		}
	})
	wanted := derive.Merge(wishes, func(_ rows.Only, list []string) (string, error) { return strings.Join(list, ","), nil })
	derive.Each(rows.Once(br.engine), "own Node's wishes", func(r *derive.Run, _ rows.Only, _ struct{}) {
		text := wanted.OrZero(r, rows.Only{})
		if n, ok := br.nodes.Get(r, br.site.Node); ok {
			br.statuses.Annotate(r, n, objects.AnnotationWantedBlocks, text)
		}
	})
}
