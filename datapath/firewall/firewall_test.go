package firewall

import (
	"encoding/binary"
	"net/netip"
	"testing"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

var geneve = Packet{
	Hook: Input, From: netip.MustParsePrefix("10.0.0.0/24"), To: netip.MustParsePrefix("10.0.0.1/32"),
	Protocol: unix.IPPROTO_UDP, Port: 6081,
}

// ruleOf parses expressions from the form in which the kernel sends them.
func ruleOf(t *testing.T, steps ...expr.Any) (r rule) {
	for _, step := range steps {
		data, err := expr.Marshal(unix.NFPROTO_IPV4, step)
		if err != nil {
			t.Fatal(err)
		}
		a := parse(data)
		r.addExpression(a.text(unix.NFTA_EXPR_NAME), a.nested(unix.NFTA_EXPR_DATA), nil)
	}
	return r
}

func TestAChainIsBlamedOnlyIfEveryWayEndsInADrop(t *testing.T) {
	accepts := &expr.Verdict{Kind: expr.VerdictAccept}
	drops := ruleOf(t, &expr.Verdict{Kind: expr.VerdictDrop})
	acceptIf := func(base expr.PayloadBase, offset uint32, value ...byte) rule {
		read := &expr.Payload{DestRegister: 1, Base: base, Offset: offset, Len: uint32(len(value))}
		return ruleOf(t, read, &expr.Cmp{Register: 1, Data: value}, accepts)
	}
	enter := func(kind expr.VerdictKind) rule { return ruleOf(t, &expr.Verdict{Kind: kind, Chain: "empty"}) }
	for name, c := range map[string]struct {
		rules             []rule
		policyDrops, want bool
	}{
		"a policy to accept":   {},
		"a policy to drop":     {policyDrops: true, want: true},
		"its port is open":     {rules: []rule{acceptIf(expr.PayloadBaseTransportHeader, 2, 0x17, 0xc1), drops}},
		"another port is open": {rules: []rule{acceptIf(expr.PayloadBaseTransportHeader, 2, 0, 22), drops}, want: true},
		"one source may pass":  {rules: []rule{acceptIf(expr.PayloadBaseNetworkHeader, 12, 10, 0, 0, 9), drops}},
		"a stranger may pass":  {rules: []rule{acceptIf(expr.PayloadBaseNetworkHeader, 12, 10, 0, 1, 9), drops}, want: true},
		"an unknown condition": {rules: []rule{ruleOf(t, &expr.Quota{Bytes: 1}, &expr.Reject{})}},
		"a counted reject":     {rules: []rule{ruleOf(t, &expr.Counter{}, &expr.Reject{})}, want: true},
		"a jump comes back":    {rules: []rule{enter(expr.VerdictJump), drops}, want: true},
		"a goto does not":      {rules: []rule{enter(expr.VerdictGoto), drops}},
	} {
		chains := map[string][]rule{"input": c.rules}
		given := &table{family: unix.NFPROTO_INET, rules: func(chain string) ([]rule, error) { return chains[chain], nil }}
		got, err := Chain{table: given, name: "input", hook: Input, policyDrops: c.policyDrops}.Drops(geneve)
		if got != c.want || err != nil {
			t.Errorf("%s: got %v and %v", name, got, err)
		}
	}
}

// legacyEntry is a struct ipt_entry with a standard target.
func legacyEntry(protocol uint16, verdict int32) []byte {
	const protocolAt, offsetsAt, targetAt, targetSize = 80, 88, 112, 40
	entry := make([]byte, targetAt+targetSize)
	binary.NativeEndian.PutUint16(entry[protocolAt:], protocol)
	binary.NativeEndian.PutUint16(entry[offsetsAt:], targetAt)
	binary.NativeEndian.PutUint16(entry[offsetsAt+2:], targetAt+targetSize)
	binary.NativeEndian.PutUint16(entry[targetAt:], targetSize)
	binary.NativeEndian.PutUint32(entry[targetAt+32:], uint32(verdict))
	return entry
}

func TestALegacyTableIsFollowedToItsPolicy(t *testing.T) {
	const dropped, accepted = -1, -2
	for allowed, want := range map[uint16]bool{unix.IPPROTO_UDP: false, unix.IPPROTO_TCP: true} {
		entries := append(legacyEntry(allowed, accepted), legacyEntry(0, dropped)...)
		got, err := legacyFamilies[0].parse(map[int]Hook{0: Input}, entries)[0].Drops(geneve)
		if got != want || err != nil {
			t.Errorf("with protocol %d allowed: got %v and %v", allowed, got, err)
		}
	}
}

func TestARemedyIsForTheProgramThatKeepsTheChain(t *testing.T) {
	for want, kept := range map[string]*table{
		"firewall-cmd --permanent --add-port=6081/udp && firewall-cmd --reload": {family: unix.NFPROTO_INET, name: "firewalld"},

		"nft insert rule inet filter INPUT udp dport 6081 accept": {family: unix.NFPROTO_INET, name: "filter"},
		"ip6tables-legacy -I INPUT -p udp --dport 6081 -j ACCEPT": {family: unix.NFPROTO_IPV6, name: "filter", isLegacy: true},

		"ufw prepend allow 6081/udp": {family: unix.NFPROTO_IPV4, name: "filter", chains: []string{"ufw-user-input"}},
	} {
		got := Chain{table: kept, name: "INPUT", hook: Input}.Remedy(Opening{UDPPort: 6081})
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
