package lflow

import (
	"fmt"
	"slices"

	of "kiln/datapath/openflow"
)

// Place is where a logical flow stands.
type Place struct {
	Pipeline Pipeline
	Table    int
	Router   bool
}

// Compile returns the OpenFlow actions, and what a packet must be for them to
// make sense. That belongs to the flow's match.
func (list Actions) Compile(at Place, env Env) (_ of.Actions, prerequisite Match, err error) {
	c := actionCompiler{at: at, env: env}
	c.all(list)
	return c.out, And(c.needs...), c.err
}

type actionCompiler struct {
	at    Place
	env   Env
	out   of.Actions
	needs []Match
	err   error
}

func (c *actionCompiler) all(list Actions) {
	for _, action := range list {
		action.compile(c)
	}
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

func zoneIn(f of.Field) of.Subfield { return of.Subfield{Field: f, Width: 16} }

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
		c.out = c.out.Resubmit(tableNeighborInUse)
	case CTNext, CTLBMark, CTCommitNAT:
		c.need(IsIP)
		ct := of.Conntrack{Zone: zoneIn(PortZoneField), Continue: c.table(c.at.Pipeline, c.at.Table+1)}
		if c.at.Router {
			ct.Zone = zoneIn(DNATZoneField)
		}
		if ct.Commit = k == CTCommitNAT; k != CTNext {
			ct.Nested = ct.Nested.NAT(of.ExistingNAT)
		}
		c.out = c.out.CT(ct)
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
	"arp": {"ip4", ServiceARP, true}, "nd_ns": {"ip6", ServiceNS, true},
	"nd_na": {"nd_ns", ServiceNA, false}, "nd_na_router": {"nd_ns", ServiceRouterNA, false},
	"icmp4": {"ip4", ServiceICMP, false}, "icmp6": {"ip6", ServiceICMP, false},
	"reject":    {"ip", ServiceReject, false},
	"tcp_reset": {"tcp", ServiceTCPReset, false}, "sctp_abort": {"sctp", ServiceSCTPAbort, false},
}

func (k *block) compile(c *actionCompiler) {
	nested, needs, err := k.nested.Compile(c.at, c.env)
	if err != nil {
		c.err = err
	}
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
		c.out = c.out.CT(of.Conntrack{Zone: zoneIn(PortZoneField), Commit: true, Nested: append(of.Actions(nil).NAT(of.SourceNAT), nested...)})
	default:
		c.out = c.out.Controller(spec.service.userdata(nested), spec.pause)
	}
}

// A function moves its arguments to fixed fields, runs its body, and puts those
// fields back as they were.
type function struct {
	arguments []argument
	body      of.Actions
	// result is where the body leaves it.
	result of.Subfield
	// keep is a field that the body changes and should not.
	keep of.Subfield
}

type argument struct {
	width int // 0 for a port
	to    of.Subfield
}

var functions = func() map[string]function {
	var none of.Actions
	inport, outport := argument{0, InportField.All()}, argument{0, OutportField.All()}
	source, destination := argument{48, of.EthSrc.All()}, argument{48, of.EthDst.All()}
	lookup := func(result of.Subfield, table of.Table, arguments ...argument) function {
		return function{arguments: arguments, body: none.Load(result, of.Value{}).Resubmit(table), result: result}
	}
	tell := func(s Service, arguments ...argument) function {
		return function{arguments: arguments, body: none.Controller(s.userdata(nil), false)}
	}
	all := map[string]function{
		"check_in_port_sec":  lookup(InsecureBit, TableInSecurity),
		"check_out_port_sec": lookup(InsecureBit, TableOutSecurity),
		"lookup_fdb":         lookup(FDBFoundBit, TableCheckFDB, inport, source),
		"put_fdb":            tell(ServicePutFDB, inport, source),
		"handle_svc_check":   tell(ServiceHealthy, inport),
	}
	get := lookup(OutportField.All(), TableGetFDB, destination)
	get.keep = OutportField.All()
	all["get_fdb"] = get
	for _, p := range []struct {
		name  string
		width int
		put   Service
	}{{"arp", 32, ServicePutARP}, {"nd", 128, ServicePutND}} {
		address := argument{p.width, NeighborField.All()}
		all["get_"+p.name] = function{arguments: []argument{outport, address}, body: none.Set(of.EthDst, of.Value{}).Resubmit(TableGetNeighbor)}
		all["put_"+p.name] = tell(p.put, inport, address, source)
		all["lookup_"+p.name] = lookup(NeighborFoundBit, TableCheckNeighbor, inport, address, source)
		known := lookup(NeighborFoundBit, TableGetNeighbor, outport, address)
		known.keep = of.EthDst.All()
		all["lookup_"+p.name+"_ip"] = known
	}
	return all
}()

func (k *call) compile(c *actionCompiler) {
	f := functions[k.name]
	var from, to []of.Subfield
	for i, arg := range k.args {
		if place := c.use(arg); place != f.arguments[i].to {
			from, to = append(from, place), append(to, f.arguments[i].to)
		}
	}
	var result of.Subfield
	if k.result.symbol != nil {
		result = c.use(k.result)
	}
	keeps := f.keep.Width > 0 && f.keep != result
	if keeps {
		c.out = c.out.Push(f.keep)
	}
	for _, place := range slices.Concat(to, from) {
		c.out = c.out.Push(place)
	}
	for i, place := range slices.Backward(to) {
		if place.Width > from[i].Width {
			const mapped = 0xffff << 32
			c.out, place.Width = c.out.Load(place, of.Number(uint64(mapped))), from[i].Width
		}
		c.out = c.out.Pop(place)
	}
	c.out = append(c.out, f.body...)
	for _, place := range slices.Backward(to) {
		c.out = c.out.Pop(place)
	}
	if result != f.result {
		c.out = c.out.Copy(result, f.result)
	}
	if keeps {
		c.out = c.out.Pop(f.keep)
	}
}
