package lflow

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	of "kiln/datapath/openflow"
)

type testEnv map[string][]string

func (e testEnv) PortKey(name string) (uint32, bool) {
	at := slices.Index([]string{"a", "b", "c"}, name)
	return uint32(at + 1), at >= 0
}

func (e testEnv) AddressSet(name string) ([]string, bool) { return e[name], e[name] != nil }
func (e testEnv) PortGroup(name string) ([]string, bool)  { return e.AddressSet(name) }
func (e testEnv) IsResident(port string) bool             { return port == "a" }

var env = testEnv{
	"few": {"0.0.0.1", "0.0.0.4/30", "0.0.0.9", "0.0.0.10", "0.0.0.12", "0.0.0.15"}, "empty": {},
	"group": {"a", "c", "elsewhere"}, "mixed": {"0.0.0.1", "fd00::1"},
	"all": {"0.0.0.0/0"}, "more": {"0.0.0.9", "0.0.0.16/31"},
}

// A packet has a value for every field, whatever its protocol.
type packet map[of.Field]uint64

// evaluate follows ovn-sb(5) directly, and shares nothing with the compiler.
func (p packet) evaluate(m Match, negated bool) bool {
	switch m := m.(type) {
	case literal:
		return bool(m) != negated
	case chassisResident:
		return env.IsResident(m.port) != negated
	case negation:
		return p.evaluate(m.operand, !negated)
	case Flag:
		return p.evaluate(m.Is(true), negated)
	case *junction:
		every := m.all != negated
		return slices.ContainsFunc(m.operands, func(o Match) bool { return p.evaluate(o, negated) != every }) != every
	}
	c := m.(*comparison)
	s := c.field.symbol
	if s.expansion != nil {
		return p.evaluate(s.expansion, negated != (c.relation == notEqual) != c.values[0].value.IsZero())
	}
	if s.prerequisite != nil && !p.evaluate(s.prerequisite, false) {
		return false
	}
	place := c.field.place()
	value := p[place.Field] >> place.Offset & of.Ones(place.Width).Lo
	isIn := slices.ContainsFunc(c.values, func(k constant) bool { return contains(k, value) })
	order := cmp.Compare(value, c.values[0].value.Lo)
	return [...]bool{isIn, !isIn, order < 0, order >= 0, order > 0, order <= 0}[c.relation] != negated
}

func contains(k constant, value uint64) bool {
	switch k.form {
	case formString:
		key, ok := env.PortKey(k.text)
		return ok && uint64(key) == value
	case formPortGroup:
		return slices.ContainsFunc(env[k.text], func(port string) bool { return contains(stringConstant(port), value) })
	case formAddressSet:
		return slices.ContainsFunc(env[k.text], func(text string) bool { member, _, _ := scanNumber(text); return contains(member, value) })
	}
	return value == k.value.Lo || k.masked && value&k.mask.Lo == k.value.Lo
}

func (p packet) matches(m of.Match) bool {
	return !slices.ContainsFunc(m, func(t of.Term) bool { return p[t.Field]&t.Mask.Lo != t.Value.Lo })
}

func (p packet) isIn(product Product) bool {
	return p.matches(product.Base) && !slices.ContainsFunc(product.Clauses, func(clause []of.Match) bool {
		return !slices.ContainsFunc(clause, p.matches)
	})
}

func randomMatch(r *rand.Rand, depth int, negated bool) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	if depth > 0 && r.IntN(5) > 0 {
		not := r.IntN(5) == 0
		operands := make([]string, 2+r.IntN(2))
		for i := range operands {
			operands[i] = randomMatch(r, depth-1, negated != not)
		}
		return map[bool]string{true: "!"}[not] + "(" + strings.Join(operands, pick(" && ", " && ", " || ")) + ")"
	}
	field, n := pick("tcp.dst", "tcp.src", "udp.dst", "reg0[0..3]", "reg1[1..4]", "ip4.src[0..3]"), func() int { return r.IntN(16) }
	switch kind := r.IntN(10); {
	case kind < 3:
		return fmt.Sprintf("%s %s {%d, %d %d, %d, 4/12,}", field, pick("==", "==", "!="), n(), n(), n(), n())
	case kind < 4:
		return fmt.Sprintf("%d %s %s", n(), pick("<", "<=", ">", ">=", "==", "!="), field)
	case kind < 5:
		return fmt.Sprintf("(%d <= %s < %d)", n()/2, field, 4+n()/2)
	case kind < 7:
		return pick("ip4.src", "ip4.dst") + pick(" == ", " == ", " != ") + pick("$few", "$few", "{$empty, 0.0.0.2}")
	case kind < 8 || negated:
		return pick("reg0[2]", "!reg1[0]", "!ip.first_frag", "ip.is_frag == 0", `is_chassis_resident("a")`, `!is_chassis_resident("b")`,
			"1")
	}
	return pick("ip", "ip4", "tcp", "udp", "ip6", "inport == @group", `inport == {"a", "b", "nowhere"}`, `!(outport != "b")`)
}

func randomPacket(r *rand.Rand) packet {
	p := packet{of.EthType: []uint64{0x800, 0x800, 0x86dd, 0x806}[r.IntN(4)], of.IPProto: []uint64{6, 6, 17, 1}[r.IntN(4)]}
	for _, f := range []of.Field{of.TCPSrc, of.TCPDst, of.UDPDst, of.Reg(0), of.Reg(1), of.IPv4Src, of.IPv4Dst} {
		p[f] = r.Uint64N(20)
	}
	p[InportField], p[OutportField], p[of.IPFrag] = r.Uint64N(4), r.Uint64N(4), r.Uint64N(4)
	return p
}

func TestCompiledFlowsTakeWhatTheExpressionDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 7))
	conjunctive, taken := 0, 0
	for range 1200 {
		text := randomMatch(r, 2, false)
		m, err := ParseMatch(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if again, err := ParseMatch(m.String()); err != nil || again.String() != m.String() {
			t.Fatalf("%s prints as %s, which reads as %v, %v", text, m, again, err)
		}
		products, _, err := Compile(nil, m, Permits, env)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		conjunctive += checkValid(t, text, products)
		for range 60 {
			p := randomPacket(r)
			want := p.evaluate(m, false)
			if slices.ContainsFunc(products, p.isIn) != want {
				t.Fatalf("%s is %t for %v, but the flows disagree", text, want, p)
			}
			if want {
				taken++
			}
		}
	}
	if conjunctive < 100 || taken < 10000 {
		t.Errorf("only %d conjunctions and %d matching packets were tried", conjunctive, taken)
	}
}

// checkValid returns the number of conjunctions.
func checkValid(t *testing.T, text string, products []Product) (conjunctive int) {
	needs := map[of.Field]of.Field{
		of.TCPDst: of.IPProto, of.TCPSrc: of.IPProto, of.UDPDst: of.IPProto, of.IPProto: of.EthType, of.IPv4Src: of.EthType,
		of.IPFrag: of.EthType,
	}
	for _, p := range products {
		conjunctive += min(len(p.Clauses), 1)
		if len(p.Clauses) == 1 {
			t.Fatalf("%s: a conjunction of one clause", text)
		}
		for _, alternative := range append(slices.Concat(p.Clauses...), nil) {
			m, _ := p.Base.And(alternative)
			for _, term := range m {
				if need, ok := needs[term.Field]; ok && m.Term(need).Mask.IsZero() {
					t.Fatalf("%s: a flow tests field %d without its prerequisite", text, term.Field)
				}
			}
		}
	}
	return conjunctive
}

func mustParse(t *testing.T, text string) Match {
	t.Helper()
	m, err := ParseMatch(text)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestSetsAddUpInsteadOfMultiplying(t *testing.T) {
	large := testEnv{}
	for i := range 1000 {
		large["from"] = append(large["from"], fmt.Sprintf("10.0.%d.%d", i/250, i%250))
		large["to"] = append(large["to"], fmt.Sprintf("10.1.%d.%d", i/250, i%250))
	}
	products, _, err := Compile(nil,
		mustParse(t, "ip && ip4.src == $from && ip4.dst == $to && (tcp.dst == {80, 443, 8080} || udp.dst == 53)"), Permits, large)
	if err != nil || len(products) != 2 || products[0].sum()+products[1].sum() != 4003 {
		t.Errorf("got %d products and %v, want one for TCP and one for UDP", len(products), err)
	}
	bomb := strings.Repeat("((ip4.src == $from && ip4.dst == $to) || (ip4.dst == $from && ip4.src == $to) || reg0 != 5) && ", 30) + "1"
	if _, _, err := Compile(nil, mustParse(t, bomb), Permits, large); err == nil {
		t.Error("a match that explodes was compiled")
	}
}

func TestABadMemberIsReportedAndTheOthersCount(t *testing.T) {
	products, skipped, err := Compile(nil, mustParse(t, "ip4.src == $mixed"), Permits, env)
	if len(products) != 1 || skipped == nil || err != nil {
		t.Errorf("got %d products, skipped %v, error %v", len(products), skipped, err)
	}
}

func (testEnv) Group(of.Group) of.GroupID     { return 1 }
func (testEnv) RateMeter(of.Meter) of.MeterID { return 1 }
func (testEnv) NamedMeter(string) of.MeterID  { return 1 }
