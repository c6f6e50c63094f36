package lflow

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	of "kiln/datapath/openflow"
)

// Place is where a logical flow stands.
type Place struct {
	Pipeline Pipeline
	Table    int
	Router   bool
	// Meter limits what the flow sends to the agent, unless it is zero.
	Meter of.MeterID
	// ConfirmsCommit sends a packet that an ingress flow commits through TableCommitted.
	ConfirmsCommit bool
}

// Resources gives the numbers of the groups and meters that actions use.
type Resources interface {
	Group(of.Group) of.GroupID
	// RateMeter returns the flow's own meter, and NamedMeter that of a row, or zero.
	RateMeter(of.Meter) of.MeterID
	NamedMeter(name string) of.MeterID
}

// ActionEnv is what actions need besides the names of ports.
type ActionEnv interface {
	PortKey(name string) (uint32, bool)
	Resources
}

type portless struct{ Resources }

func (portless) PortKey(string) (uint32, bool) { return 0, false }

// MayClaim reports whether Claim could ask for anything for the actions with this text, without parsing it.
func MayClaim(text string) bool {
	isNamed := func(action string) bool { return strings.Contains(text, action) }
	return slices.ContainsFunc([]string{"ct_lb", "select", "set_meter", "log"}, isNamed)
}

// Claim asks for each group and meter that Compile will, so that they can be
// given numbers in between.
func (list Actions) Claim(at Place, resources Resources) {
	for _, action := range list {
		switch action := action.(type) {
		case *Balance, *selection, *RateLimit, *Log:
			action.compile(&actionCompiler{at: at, env: portless{resources}})
		case *block:
			action.nested.Claim(at, resources)
		}
	}
}

// Compile returns the OpenFlow actions, and what a packet must be for them to
// make sense. That belongs to the flow's match.
func (list Actions) Compile(at Place, env ActionEnv) (_ of.Actions, prerequisite Match, err error) {
	c := actionCompiler{at: at, env: env}
	if !at.ConfirmsCommit || !c.confirmedCommit(list) {
		c.all(list)
	}
	return c.out, And(c.needs...), c.err
}

type actionCompiler struct {
	at    Place
	env   ActionEnv
	out   of.Actions
	needs []Match
	err   error
}

func (c *actionCompiler) all(list Actions) {
	for i, action := range list {
		if q, ok := action.(*question); ok {
			q.compileWith(c, list[i+1:])
			return
		}
		action.compile(c)
	}
}

func (c *actionCompiler) ask(request Request, pause bool) {
	c.out = c.out.Controller(request.Userdata(), pause, c.at.Meter)
}

// nest compiles actions for another action to hold.
func (c *actionCompiler) nest(list Actions) (of.Actions, Match) {
	nested, needs, err := list.Compile(c.at, c.env)
	if err != nil {
		c.err = err
	}
	return nested, needs
}

func (c *actionCompiler) need(m Match) {
	if m != nil && !slices.Contains(c.needs, m) {
		c.needs = append(c.needs, m)
	}
}

func (c *actionCompiler) use(f field) of.Subfield {
	c.need(f.symbol.prerequisite)
	return f.place()
}

func (c *actionCompiler) table(pipeline Pipeline, n int) of.Table {
	if n >= pipeline.Tables() {
		c.err = fmt.Errorf("the %v pipeline has no table %d", pipeline, n)
	}
	return pipeline.Table(n)
}

func (k keyword) compile(c *actionCompiler) {
	switch k {
	case Next:
		jump{}.compile(c)
	case Output:
		if c.at.Pipeline == Ingress {
			c.out = c.out.Resubmit(TableRemoteOutput)
		} else {
			c.out = c.out.Resubmit(TableSaveInPort)
		}
	case DecTTL:
		c.need(IsIP)
		c.out = c.out.DecTTL()
	case CTClear:
		c.out = c.out.CTClear()
	case MACCacheUse:
		c.out = c.out.Resubmit(TableNeighborInUse)
	case SNATToVIP:
		c.out = c.out.Resubmit(TableHairpinSNAT)
	case FloodRemote:
		c.out = c.out.Resubmit(TableFloodRemote)
	case IGMP:
		c.ask(Request{Service: ServiceSnoop}, false)
	}
}

func (j jump) compile(c *actionCompiler) {
	if !j.hasPipeline {
		j.pipeline = c.at.Pipeline
	}
	if !j.hasTable {
		j.table = c.at.Table + 1
	}
	c.out = c.out.Resubmit(c.table(j.pipeline, j.table))
}

func (l *load) compile(c *actionCompiler) {
	to := c.use(l.dst)
	switch {
	case l.value.isString():
		key, _ := c.env.PortKey(l.value.text) // no port has the key 0
		c.out = c.out.Load(to, of.Number(key))
	case l.value.masked:
		c.out = c.out.SetMasked(to.Field, l.value.value.Shl(to.Offset), l.value.mask.Shl(to.Offset))
	default:
		c.out = c.out.Load(to, l.value.value)
	}
}

func (m *move) compile(c *actionCompiler) {
	if to, from := c.use(m.dst), c.use(m.src); m.exchange {
		c.out = c.out.Push(from).Push(to).Pop(from).Pop(to)
	} else {
		c.out = c.out.Copy(to, from)
	}
}

// blocks holds the actions with nested ones. Those with a service make a new
// packet, so the nested actions' prerequisites are not the flow's.
var blocks = map[string]struct {
	prerequisite string
	service      Service
	// pause holds the packet back until its next hop is known.
	pause bool
}{
	"clone": {}, "ct_commit": {prerequisite: "ip"},
	"arp": {"ip", ServiceARP, true}, "nd_ns": {"ip", ServiceNS, true},
	"nd_na": {"nd_ns", ServiceNA, false}, "nd_na_router": {"nd_ns", ServiceRouterNA, false},
	"icmp4": {"ip4", ServiceICMP, false}, "icmp6": {"ip6", ServiceICMP, false},
	"icmp4_error": {"ip4", ServiceICMP, false}, "icmp6_error": {"ip6", ServiceICMP, false},
	"reject":    {"ip", ServiceReject, false},
	"tcp_reset": {"tcp", ServiceTCPReset, false}, "sctp_abort": {"sctp", ServiceSCTPAbort, false},
}

func (k *block) compile(c *actionCompiler) {
	nested, needs := c.nest(k.nested)
	spec := blocks[k.name]
	if spec.prerequisite != "" {
		c.need(predicate(spec.prerequisite))
	}
	switch k.name {
	case "clone":
		c.need(needs)
		c.out = c.out.Clone(nested)
	case "ct_commit":
		c.need(needs)
		c.out = c.out.CT(of.Conntrack{Zone: c.zone(DNATZone), Commit: true, Nested: append(keepApart, nested...)})
	default:
		request := Request{Service: spec.service, Actions: nested}
		for _, action := range k.nested {
			if m, ok := action.(pathMTU); ok {
				request.Parameters = binary.BigEndian.AppendUint16(nil, uint16(m.mtu))
			}
		}
		c.ask(request, spec.pause)
	}
}

func (pathMTU) compile(*actionCompiler) {}
