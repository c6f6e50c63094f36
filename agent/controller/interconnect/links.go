package interconnect

import (
	"fmt"
	"slices"

	"kiln/agent/controller/hosts"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/config"
)

// A wantedLink joins a Vpc to one of another cluster.
type wantedLink struct {
	config.Link
	peer string
}

// Links is those that the settings ask for.
type Links struct {
	wanted *derive.Table[int, wantedLink]
	// Heard holds what the other clusters say now, and sides what this one says, by link.
	Heard *derive.Input[int, objects.Side]

	engine      *derive.Engine
	clusters    config.Interconnect
	hostsByName *derive.Table[string, hosts.Host]
	watchlist   *hosts.Watchlist
}

// NewLinks names the gateways that are to be watched.
func NewLinks(engine *derive.Engine, clusters config.Interconnect, hostsByName *derive.Table[string, hosts.Host],
	watchlist *hosts.Watchlist,
) *Links {
	ls := &Links{engine: engine, clusters: clusters, hostsByName: hostsByName, watchlist: watchlist}
	links := derive.NewInput[int, wantedLink](ls.engine, "link")
	for _, peer := range ls.clusters.Peers {
		for _, l := range peer.Links {
			links.Set(l.ID, wantedLink{l, peer.Name})
		}
	}
	ls.wanted = links.Table
	ls.Heard = derive.NewInput[int, objects.Side](ls.engine, "other side")
	ls.wanted.Describe(func(id int) string { return fmt.Sprint("the link ", id, " of interconnect") })
	derive.Each(ls.wanted, "link's gateways", func(r *derive.Run, _ int, _ wantedLink) {
		for _, node := range ls.linkGateways(r) {
			ls.watchlist.Watch(r, hosts.Target{Node: node})
		}
	})
	return ls
}

func (ls *Links) linkGateways(r *derive.Run) []string {
	return slices.DeleteFunc(slices.Clone(ls.clusters.Gateways), func(node string) bool {
		h := ls.hostsByName.OrZero(r, node)
		return !h.EncapIP.IsValid()
	})
}
