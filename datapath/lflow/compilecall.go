package lflow

import (
	"slices"

	of "kiln/datapath/openflow"
)

// A function moves its arguments to fixed fields, runs its body, and puts those
// fields back as they were.
type function struct {
	arguments []argument
	body      of.Actions
	// tell, if not zero, is a service that gets the packet instead.
	tell Service
	// result is where the body leaves it.
	result of.Subfield
	// keep is a field that the body changes and should not.
	keep of.Subfield
	// stacked is the width of a result that the body pushes, if it has one.
	stacked int
}

type argument struct {
	width int // 0 for a port
	to    of.Subfield
}

const anyWidth = -1

func (f function) resultWidth() int { return f.result.Width + f.stacked }

var functions = func() map[string]function {
	var none of.Actions
	inport := argument{0, InportField.All()}
	outport := argument{0, OutportField.All()}
	source := argument{48, of.EthSrc.All()}
	destination := argument{48, of.EthDst.All()}
	lookup := func(result of.Subfield, table of.Table, arguments ...argument) function {
		return function{arguments: arguments, body: none.Load(result, of.Value{}).Resubmit(table), result: result}
	}
	tell := func(s Service, arguments ...argument) function {
		return function{arguments: arguments, tell: s}
	}
	all := map[string]function{
		"check_in_port_sec":    lookup(InsecureBit, TableInSecurity),
		"check_out_port_sec":   lookup(InsecureBit, TableOutSecurity),
		"lookup_fdb":           lookup(FDBFoundBit, TableCheckFDB, inport, source),
		"put_fdb":              tell(ServicePutFDB, inport, source),
		"handle_svc_check":     tell(ServiceHealthy, inport),
		"handle_bfd_msg":       tell(ServiceBFD),
		"chk_lb_hairpin":       lookup(HairpinBit, TableHairpin),
		"chk_lb_hairpin_reply": lookup(HairpinBit, TableHairpinReply),
		"chk_lb_aff":           lookup(affinityBit, TableAffinity),
		"ct_nw_dst":            {body: none.Resubmit(TableOriginalIPv4), stacked: 32},
		"ct_ip6_dst":           {body: none.Resubmit(TableOriginalIPv6), stacked: 128},
		"ct_tp_dst":            {body: none.Resubmit(TableOriginalPort), stacked: 16},
		"ct_proto":             {body: none.Resubmit(TableOriginalProtocol), stacked: 8},
		"ct_state_save":        {body: none.Push(of.Subfield{Field: of.CTState, Width: 8}), stacked: 8},
		"push":                 {arguments: []argument{{width: anyWidth}}},
		"pop":                  {arguments: []argument{{width: anyWidth}}},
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
		all["get_"+p.name] = function{
			arguments: []argument{outport, address}, body: none.Set(of.EthDst, of.Value{}).Resubmit(TableGetNeighbor),
		}
		all["put_"+p.name] = tell(p.put, inport, address, source)
		all["lookup_"+p.name] = lookup(NeighborFoundBit, TableCheckNeighbor, inport, address, source)
		known := lookup(NeighborFoundBit, TableGetNeighbor, outport, address)
		known.keep = of.EthDst.All()
		all["lookup_"+p.name+"_ip"] = known
	}
	return all
}()

func (k *call) compile(c *actionCompiler) {
	switch f := functions[k.name]; {
	case k.name == "push":
		c.out = c.out.Push(c.use(k.args[0]))
	case k.name == "pop":
		c.out = c.out.Pop(c.use(k.args[0]))
	case f.stacked > 0:
		c.out = append(c.out, f.body...).Pop(c.use(k.result))
	default:
		k.compileFunction(c, f)
	}
}

func (k *call) compileFunction(c *actionCompiler, f function) {
	var from, to []of.Subfield
	for i, arg := range k.args {
		if place := c.use(arg); place != f.arguments[i].to {
			from = append(from, place)
			to = append(to, f.arguments[i].to)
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
			c.out = c.out.Load(place, of.Number(uint64(mapped)))
			place.Width = from[i].Width
		}
		c.out = c.out.Pop(place)
	}
	c.out = append(c.out, f.body...)
	if f.tell != 0 {
		c.ask(Request{Service: f.tell}, false)
	}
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
