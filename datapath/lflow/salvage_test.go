package lflow

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	of "kiln/datapath/openflow"
)

func TestSalvageKeepsWhatCanBeKnown(t *testing.T) {
	for text, want := range map[string]string{
		`outport == @g && tcp.dst == {80, 443`:    `outport == @g && tcp`,
		`outport == @g && tcp.dts == 80`:          `outport == @g`,
		`outport == @g && (tcp || udp`:            `outport == @g && (tcp || udp)`,
		`ip && (outport == @g && tcp.dst == {80)`: `ip && outport == @g && tcp`,
		`outport == @g && tcp.dst == 80)`:         `outport == @g`,
		`ip4 && tcp.dst == 80 | udp.dst == 53`:    `ip4`,
		`ip4 && tcp || udp`:                       `(ip4 && tcp) || udp`,
		`ip6.src == fd00::g || ip4.src == ^`:      `ip6 || ip4`,
		`!ct.new && tcp)`:                         `1`,
		`inport == "a && b" && what`:              `inport == "a && b"`,
		``:                                        `1`,
	} {
		if got := Salvage(text, func(Match) bool { return true }).String(); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
}

func FuzzSalvage(f *testing.F) {
	f.Add(`outport == @g && !(tcp.dst == {80, 443 || "\`)
	f.Fuzz(func(t *testing.T, text string) {
		mustParse(t, Salvage(text, func(Match) bool { return true }).String())
	})
}

func TestAMissingSetNeverWidensAnAllowNorNarrowsTheRestOfADrop(t *testing.T) {
	r, lacking := rand.New(rand.NewPCG(8, 8)), testEnv{"empty": {}, "group": env["group"]}
	for range 300 {
		m := mustParse(t, randomMatch(r, 2, false))
		compiled := map[Effect][2][]Product{}
		for _, effect := range []Effect{Permits, Restricts} {
			direct, _, err := Compile(nil, m, effect, lacking)
			rewritten, skipped, rewriteErr := Compile(nil, mustParse(t, WithoutSets(m, []SetName{{Name: "few"}}, effect).String()), effect,
				lacking)
			if err != nil || rewriteErr != nil || skipped != nil {
				t.Fatalf("%v: %v, %v, %v", m, err, rewriteErr, skipped)
			}
			compiled[effect] = [2][]Product{direct, rewritten}
		}
		asEmpty := mustParse(t, strings.ReplaceAll(m.String(), "$few", "$empty"))
		for range 40 {
			p := packet{of.EthType: 0x800, of.IPProto: []uint64{6, 17}[r.IntN(2)], InportField: r.Uint64N(4)}
			for _, f := range []of.Field{of.TCPSrc, of.TCPDst, of.UDPDst, of.Reg(0), of.Reg(1), of.IPv4Src, of.IPv4Dst} {
				p[f] = r.Uint64N(20)
			}
			takes := func(effect Effect, way int) bool { return slices.ContainsFunc(compiled[effect][way], p.isIn) }
			switch {
			case takes(Permits, 0) != takes(Permits, 1) || takes(Restricts, 0) != takes(Restricts, 1):
				t.Fatalf("%v: northd and the node disagree on %v", m, p)
			case takes(Permits, 0) && !p.evaluate(m, false):
				t.Fatalf("%v allows %v only without its set", m, p)
			case takes(Restricts, 0) != p.evaluate(asEmpty, false):
				t.Fatalf("%v does not treat %v as an empty set would", m, p)
			}
		}
	}
}

func TestLargeSetsFit(t *testing.T) {
	large := testEnv{}
	for i := range 201_000 {
		large["many"] = append(large["many"], fmt.Sprintf("11.%d.%d.%d", i>>15, i>>7&0xff, i&0x7f*2))
	}
	large["half"] = large["many"][:100_001]
	for _, text := range []string{"tcp && ip4.src == $many", "ip4.src == $half && tcp.dst == {22, 23}"} {
		products, _, err := Compile(nil, mustParse(t, text), Restricts, large)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		for source, want := range map[string]bool{"11.1.2.4": true, "11.1.2.5": false} {
			p := Packet{of.EthType: of.Number(0x800), of.IPProto: of.Number(6), of.TCPDst: of.Number(22)}
			p[of.IPv4Src] = of.Address(netip.MustParseAddr(source))
			if p.IsIn(products) != want {
				t.Errorf("%s is not %t from %s", text, want, source)
			}
		}
	}
}
