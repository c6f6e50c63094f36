package lflow

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/datapath/ether"
	of "kiln/datapath/openflow"
)

// BalancedPort holds the port of the VIP, for hairpins, or that of CheckAffinity's backend.
var BalancedPort = Reg(2).Bits(0, 15)

// BalancedAddress is BalancedPort for the address.
func (f Family) BalancedAddress() IPField { return Pick(f, Reg(4), XXReg(1)).AsIP() }

// BalancedPlaces returns where OpenFlow has BalancedAddress and BalancedPort.
func (f Family) BalancedPlaces() (address, port of.Subfield) {
	return f.BalancedAddress().place(), BalancedPort.place()
}

// SourceRule is what a router does to the source of a connection that it balances.
type SourceRule string

// The rules. Without one, the router's own NAT applies.
const (
	SkipSNAT  SourceRule = "skip_snat"
	ForceSNAT SourceRule = "force_snat"
)

// Balance sends a new connection to one of the backends, and runs the following
// table. Without backends it applies the translation that the connection has.
type Balance struct {
	Backends []netip.AddrPort
	// Templates take their place in a flow that each chassis must fill in.
	Templates []Template
	// HashFields are names of ovs-fields(7). Without any, the choice is by connection.
	HashFields []string
	Source     SourceRule
}

var hashFields = map[string]of.Field{
	"eth_src": of.EthSrc, "eth_dst": of.EthDst, "ip_proto": of.IPProto, "nw_proto": of.IPProto,
	"ip_src": of.IPv4Src, "ip_dst": of.IPv4Dst, "ipv6_src": of.IPv6Src, "ipv6_dst": of.IPv6Dst,
	"tcp_src": of.TCPSrc, "tcp_dst": of.TCPDst, "udp_src": of.UDPSrc, "udp_dst": of.UDPDst,
	"sctp_src": of.SCTPSrc, "sctp_dst": of.SCTPDst, "tp_src": of.TCPSrc, "tp_dst": of.TCPDst,
}

func (c *actionCompiler) choose(buckets []of.Bucket, names []string) {
	var fields []of.Field
	for _, name := range names {
		f, ok := hashFields[name]
		fields = append(fields, f)
		if !ok {
			c.err = fmt.Errorf("there is no field %q to hash", name)
		}
	}
	slices.Sort(fields)
	c.out = c.out.Group(c.env.Group(of.Select(buckets, slices.Compact(fields)...)))
}

func appendHashFields(b []byte, names []string) []byte {
	if len(names) == 0 {
		return b
	}
	return appendQuoted(append(b, "; hash_fields="...), strings.Join(names, ","))
}

func (p *parser) hashFields() []string {
	p.expect("=")
	return ether.SplitList(p.quoted())
}

func (l *Balance) appendAction(b []byte) []byte {
	b = append(b, "ct_lb_mark"...)
	if len(l.Backends)+len(l.Templates) == 0 {
		return b
	}
	separator := "(backends="
	for _, backend := range l.Templates {
		b = append(append(b, separator...), backend.String()...)
		separator = ","
	}
	for _, backend := range l.Backends {
		b = append(append(b, separator...), ether.FormatEndpoint(backend)...)
		separator = ","
	}
	b = appendHashFields(b, l.HashFields)
	if l.Source != "" {
		b = append(append(b, "; "...), l.Source...)
	}
	return append(b, ')')
}

func (p *parser) endpoint(text string) netip.AddrPort {
	endpoint, err := ether.ParseEndpoint(text)
	if err != nil {
		p.fail("%w", err)
	}
	return endpoint
}

func (p *parser) balance() Action {
	l := &Balance{}
	if !p.accept("(") || p.accept(")") {
		return l
	}
	p.expect("backends")
	if p.text != "=" {
		p.unexpected(`"="`)
	}
	for _, text := range ether.SplitList(p.upTo(";)")) {
		l.Backends = append(l.Backends, p.endpoint(text))
	}
	for p.accept(";") {
		if p.accept("hash_fields") {
			l.HashFields = p.hashFields()
			continue
		}
		l.Source = SourceRule(p.word())
		if l.Source != SkipSNAT && l.Source != ForceSNAT {
			p.fail("a load balancer has no setting %q", l.Source)
		}
	}
	p.expect(")")
	return l
}

const evenWeight = 100

func (l *Balance) compile(c *actionCompiler) {
	c.need(IsIP)
	ct := of.Conntrack{Zone: c.zone(DNATZone), Continue: c.following(), Nested: applyNAT}
	if len(l.Backends) == 0 {
		c.out = c.out.CT(ct)
		return
	}
	marks := of.Actions(nil).Load(CTBalanced.place(), of.Number(1))
	if flag, ok := map[SourceRule]Flag{SkipSNAT: CTSkipSNAT, ForceSNAT: CTForceSNAT}[l.Source]; ok {
		marks = marks.Load(flag.place(), of.Number(1))
	}
	buckets := make([]of.Bucket, len(l.Backends))
	for i, backend := range l.Backends {
		ct.Commit = true
		ct.Nested = append(of.Actions(nil).NAT(of.Translation{Mode: of.DestinationNAT, Address: backend.Addr(), FirstPort: backend.Port()}),
			marks...)
		buckets[i] = of.Bucket{Weight: evenWeight, Actions: of.Actions(nil).CT(ct)}
	}
	// One backend needs no group, which would cost a pass through the datapath.
	c.need(FamilyOf(l.Backends[0].Addr()).IsIP())
	if len(buckets) == 1 {
		c.out = append(c.out, buckets[0].Actions...)
	} else {
		c.choose(buckets, l.HashFields)
	}
}

// Affinity makes CheckAffinity give this sender the same backend, until it has
// opened no connection for a time.
type Affinity struct {
	VIP, Backend netip.AddrPort
	Protocol     of.Protocol
	Seconds      uint32
}

func (a *Affinity) appendAction(b []byte) []byte {
	b = fmt.Appendf(b, "commit_lb_aff(vip = %q, backend = %q", ether.FormatEndpoint(a.VIP), ether.FormatEndpoint(a.Backend))
	if a.VIP.Port() != 0 {
		b = fmt.Appendf(b, ", proto = %v", a.Protocol)
	}
	return fmt.Appendf(b, ", timeout = %d)", a.Seconds)
}

func (p *parser) affinity() Action {
	a := &Affinity{}
	p.settings(func(key string) {
		switch key {
		case "vip":
			a.VIP = p.endpoint(p.quoted())
		case "backend":
			a.Backend = p.endpoint(p.quoted())
		case "proto":
			a.Protocol = of.ProtocolNamed(p.word())
		case "timeout":
			a.Seconds = uint32(p.number(17))
		default:
			p.fail("commit_lb_aff has no setting %q", key)
		}
	})
	if !a.VIP.IsValid() || a.VIP.Addr().BitLen() != a.Backend.Addr().BitLen() || a.VIP.Port() != 0 && a.Protocol == 0 {
		p.fail("commit_lb_aff needs a VIP and a backend of one IP family, and with ports a protocol")
	}
	return a
}

func (a *Affinity) compile(c *actionCompiler) {
	family := FamilyOf(a.VIP.Addr())
	address, port := family.BalancedPlaces()
	c.out = c.out.Learn(of.LearnedFlow{
		Table: TableAffinity, IdleSeconds: a.Seconds, Match: a.Protocol.Toward(a.VIP), Same: []of.Field{
			DatapathField, c.use(family.Src().field).Field,
		},
		Loads: []of.Assignment{
			{To: affinityBit, Value: of.Number(1)}, {
				To: address, Value: of.Address(a.Backend.Addr()),
			}, {To: port, Value: of.Number(a.Backend.Port())},
		},
	})
}

type selection struct {
	result          field
	values, weights []uint16
	hashFields      []string
}

// Select stores one of the numbers from 1 to n, the same for a connection or for
// equal hashFields, and runs the following table.
func Select(result NumberField, n int, hashFields ...string) Action {
	s := &selection{result: result.field, hashFields: hashFields}
	for i := range n {
		s.values = append(s.values, uint16(i+1))
		s.weights = append(s.weights, evenWeight)
	}
	return s
}

func (s *selection) appendAction(b []byte) []byte {
	b = append(s.result.appendTo(b), " = select("...)
	if len(s.hashFields) > 0 {
		b = append(b, "values=("...)
	}
	for i, value := range s.values {
		if i > 0 {
			b = append(b, ", "...)
		}
		b = fmt.Append(b, value)
		if s.weights[i] != evenWeight {
			b = fmt.Appendf(b, "=%d", s.weights[i])
		}
	}
	if len(s.hashFields) > 0 {
		b = appendHashFields(append(b, ')'), s.hashFields)
	}
	return append(b, ')')
}

func (p *parser) selection(result field) Action {
	s := &selection{result: result}
	p.expect("(")
	named := p.accept("values")
	if named {
		p.expect("=")
		p.expect("(")
	}
	for more := true; more; more = p.accept(",") {
		value := p.number(min(result.width, 16))
		weight := uint64(evenWeight)
		if p.accept("=") {
			weight = p.number(16)
		}
		s.values = append(s.values, uint16(value))
		s.weights = append(s.weights, uint16(weight))
	}
	p.expect(")")
	if named {
		if p.accept(";") {
			p.expect("hash_fields")
			s.hashFields = p.hashFields()
		}
		p.expect(")")
	}
	return s
}

func (s *selection) compile(c *actionCompiler) {
	buckets := make([]of.Bucket, len(s.values))
	for i, value := range s.values {
		buckets[i] = of.Bucket{
			Weight: s.weights[i], Actions: of.Actions(nil).Load(c.use(s.result), of.Number(value)).Resubmit(c.following()),
		}
	}
	c.choose(buckets, s.hashFields)
}
