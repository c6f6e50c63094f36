package zone

import (
	"cmp"
	"fmt"
	"net/netip"

	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
)

// Blocks is the parts of the Subnets that belong to zones. In central mode there are none.
type Blocks struct {
	grantedZones *derive.Table[string, objects.Zone]
	keys         *derive.Table[owned.RouteTable, derive.Grant[int64]]
	// Taken holds the blocks of each Subnet: a zone's own, or for the manager all.
	Taken *derive.Table[string, []netip.Prefix]

	engine        *derive.Engine
	site          site.Site
	vpcs          *derive.Table[string, *objects.Vpc]
	subnetObjects *derive.Table[string, *objects.Subnet]
	nodes         *derive.Table[string, *objects.Node]
	isHybrid      *derive.Table[string, struct{}]
	zones         *derive.Table[string, Zone]
	layouts       *derive.Table[string, *objects.Layout]
}

// NewBlocks gives them out if that is the site's to do, and otherwise finds its own.
func NewBlocks(engine *derive.Engine, site site.Site, vpcs *derive.Table[string, *objects.Vpc],
	subnetObjects *derive.Table[string, *objects.Subnet], nodes *derive.Table[string, *objects.Node],
	isHybrid *derive.Table[string, struct{}], zones *derive.Table[string, Zone], layouts *derive.Table[string, *objects.Layout],
) *Blocks {
	bl := &Blocks{
		engine: engine, site: site, vpcs: vpcs, subnetObjects: subnetObjects, nodes: nodes, isHybrid: isHybrid, zones: zones,
		layouts: layouts,
	}
	taken := derive.NewCollector[string, netip.Prefix](bl.engine, "block")
	if bl.grantsBlocks() {
		bl.declareGrants(taken)
	}
	derive.Each(bl.zones, "own blocks", func(r *derive.Run, name string, z Zone) {
		for subnet, blocks := range z.Blocks {
			for _, b := range blocks {
				if name == bl.site.Node {
					taken.Emit(r, subnet, b)
				}
			}
		}
	})
	bl.Taken = derive.Merge(taken, func(_ string, blocks []netip.Prefix) ([]netip.Prefix, error) { return blocks, nil })
	return bl
}

func (bl *Blocks) grantsBlocks() bool { return bl.site.Decides && bl.site.IsSplit() }

// CheckAddresses refuses a fixed address that is another zone's to give.
func (bl *Blocks) CheckAddresses(r *derive.Run, subnet string, ips []netip.Addr) status.Refusal {
	if bl.site.Decides {
		return status.Refusal{}
	}
	for _, ip := range ips {
		if own := bl.Taken.OrZero(r, subnet); !ipam.IsWithin(ip, own) {
			const format = "%v is outside the blocks that the Node %s has of the Subnet %s: %s"
			return status.Refuse(objects.ReasonInvalidRequest, format, ip, bl.site.Node, subnet,
				cmp.Or(objects.JoinNetworks(own), "none yet"))
		}
	}
	return status.Refusal{}
}

// OwnShare returns the part of a Subnet's addresses that the site counts as its own.
func (bl *Blocks) OwnShare(r *derive.Run, subnet string, space ipam.Space) ipam.Space {
	if bl.site.Decides {
		return space
	}
	own := bl.Taken.OrZero(r, subnet)
	return space.Within(ipam.RangesOf(own))
}

// WithoutGranted leaves out the blocks that the site has given to zones, as those may give any of their addresses at any moment.
func (bl *Blocks) WithoutGranted(r *derive.Run, subnet string, space ipam.Space) ipam.Space {
	if !bl.grantsBlocks() {
		return space
	}
	granted := bl.Taken.OrZero(r, subnet)
	return space.Without(ipam.RangesOf(granted))
}

// ExplainFull says what it means that the site's share of a Subnet is used up, if that is not all of it.
func (bl *Blocks) ExplainFull(subnet string) string {
	if bl.site.Decides {
		return ""
	}
	return fmt.Sprintf("the Node %s has no address left in its blocks of the Subnet %s, and has asked the manager for another",
		bl.site.Node, subnet)
}

// NodeStatus adds to a Node's conditions what the site has granted it.
func (bl *Blocks) NodeStatus(r *derive.Run, node string, conditions objects.Report) objects.Status {
	if !bl.grantsBlocks() {
		return conditions
	}
	granted := bl.grantedZones.OrZero(r, node)
	return objects.NodeStatus{Report: conditions, Zone: granted}
}

// TransitKeysOf returns what the manager has given a Vpc's main table, and its others.
func (bl *Blocks) TransitKeysOf(r *derive.Run, v *objects.Vpc) (int64, map[string]int64) {
	if !bl.grantsBlocks() {
		return 0, nil
	}
	main := bl.keys.OrZero(r, owned.RouteTable{Vpc: v.Name})
	others := map[string]int64{}
	for _, table := range v.RouteTables() {
		key := bl.keys.OrZero(r, owned.RouteTable{Vpc: v.Name, Table: table})
		others[table] = key.ID
	}
	return main.ID, others
}
