package flows

import (
	"net/netip"
	"strconv"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

// mirrorKey marks the tunnel that carries a mirror's copies.
const mirrorKey = "kiln-mirror"

// A Mirror has the interfaces whose packets are copied, and the one that gets the copies.
type Mirror struct {
	vswitch.Mirror
	// Attached differs once any of those is made anew, which takes it out of the mirror.
	Attached []of.Port
}

func (n *Rules) declareMirrors() {
	sources := derive.NewCollector[ovsdb.UUID, plug](n.Engine, "mirrored port")
	derive.Each(n.Plugged, "mirrored port", func(r *derive.Run, id ovsdb.UUID, p plug) {
		for mirror := range n.BindingRows.OrZero(r, id).MirrorRules().All() {
			if p.tag == 0 {
				sources.Emit(r, mirror, p)
			}
		}
	})
	mirrors := rows.Read(n.South, sb.MirrorTable.Table)
	sinks := derive.NewIndex(n.Interfaces.Table, func(_ string, i vswitch.Interface) (string, bool) {
		return i.ExternalIDs["mirror-id"], i.ExternalIDs["mirror-id"] != ""
	})
	lists := derive.Merge(sources, func(_ ovsdb.UUID, list []plug) ([]plug, error) { return list, nil })
	lists.Describe(mirrors.Subject)
	n.Mirrors = derive.Map(lists, "mirror", func(r *derive.Run, id ovsdb.UUID, plugs []plug) (m Mirror, _ bool) {
		row := mirrors.OrZero(r, id)
		var sink vswitch.Interface
		switch row.Type() {
		case sb.MirrorTypeLocal:
			_, sink, _ = sinks.First(r, row.Sink())
			if sink.Name == "" {
				r.Problem("it copies nothing here: no interface of %s has external_ids:mirror-id=%s", n.Bridge, row.Sink())
			}
		case sb.MirrorTypeGRE, sb.MirrorTypeERSPAN:
			sink = n.tunnelOfMirror(r, row)
		default:
			r.Problem("the type %q is not implemented, so it copies nothing", row.Type())
		}
		m.Name, m.Sink, m.Attached = row.Name(), sink.Name, []of.Port{of.Port(sink.OFPort)}
		for _, p := range plugs {
			m.Attached = append(m.Attached, p.ofport)
			if row.Filter() != sb.MirrorFilterToLport {
				m.From = append(m.From, p.device)
			}
			if row.Filter() != sb.MirrorFilterFromLport {
				m.To = append(m.To, p.device)
			}
		}
		return m, sink.OFPort != 0
	})
	all := derive.NewIndex(n.Mirrors, func(ovsdb.UUID, Mirror) (rows.Only, bool) { return rows.Only{}, true })
	derive.Each(rows.Once(n.Engine), "too many mirrors", func(r *derive.Run, only rows.Only, _ struct{}) {
		const mostMirrors = 32
		if count := all.Count(r, only); count > mostMirrors {
			r.ProblemWith("the bridge "+n.Bridge, "%d of its mirrors copy nothing: Open vSwitch runs %d", count-mostMirrors, mostMirrors)
		}
	})
}

// tunnelOfMirror gives it the name that ovn-controller does, and returns what there is of it.
func (n *Rules) tunnelOfMirror(r *derive.Run, row sb.Mirror) vswitch.Interface {
	name, index := "ovn-"+row.Name(), strconv.FormatInt(row.Index(), 10)
	present, exists := n.Interfaces.Get(r, name)
	sink, err := netip.ParseAddr(row.Sink())
	if err != nil || exists && present.Type != sb.MirrorTypeGRE && present.Type != sb.MirrorTypeERSPAN {
		r.Problem("it copies nothing here: it needs an IP address as its sink, and the name %s for its tunnel", name)
		return vswitch.Interface{}
	}
	options := map[string]string{"remote_ip": sink.String(), "key": index}
	if row.Type() == sb.MirrorTypeERSPAN {
		options["erspan_idx"], options["erspan_ver"] = index, "1"
	}
	n.wantedPorts.Emit(r, name, vswitch.Port{
		Name: name, Bridge: n.Bridge, Type: row.Type(), Options: options, PortExternalIDs: map[string]string{mirrorKey: row.Name()},
	})
	return present
}
