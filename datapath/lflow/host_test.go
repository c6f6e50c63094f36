package lflow

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	of "kiln/datapath/openflow"
)

// A testHost runs the ingress pipeline of all ports but c, and takes every set that has members for a large one.
type testHost struct{ testEnv }

func (testHost) Pipeline() Pipeline           { return Ingress }
func (testHost) IsElsewhere(port string) bool { return port == "c" }
func (h testHost) IsLarge(set SetPart) bool   { return len(h.membersOf(set)) > 0 }

func (h testHost) LocalPorts(group string) []string {
	return slices.DeleteFunc(slices.Clone(h.testEnv[group]), h.IsElsewhere)
}

func (h testHost) membersOf(set SetPart) []string {
	if set.IsLocal {
		return h.LocalPorts(set.Name)
	}
	return h.testEnv[set.Name]
}

// spellOut returns the clauses of a product as a bridge has them.
func (h testHost) spellOut(p Product) (clauses [][]of.Match) {
	for _, test := range p.Sets {
		var clause []of.Match
		for _, set := range test.Sets {
			for _, member := range h.membersOf(set) {
				if !set.IsPortGroup {
					m, _ := test.Field.Address(nil, member)
					clause = append(clause, m)
				} else if key, exists := h.PortKey(member); exists {
					clause = append(clause, test.Field.Port(nil, key))
				}
			}
		}
		clauses = append(clauses, clause)
	}
	for _, alternatives := range p.Clauses {
		var clause []of.Match
		for _, alternative := range alternatives {
			m, _ := p.Base.And(alternative)
			clause = append(clause, m)
		}
		clauses = append(clauses, clause)
	}
	if len(clauses) == 0 {
		return [][]of.Match{{p.Base}}
	}
	return clauses
}

func checkClausesAreApart(t *testing.T, text string, clauses [][]of.Match) {
	owners := map[string]int{}
	for i, clause := range clauses {
		for _, m := range clause {
			if owner, isTaken := owners[m.Key()]; isTaken && owner != i {
				t.Fatalf("%s: one flow serves two clauses: %s", text, of.FormatMatch(m.Key()))
			}
			owners[m.Key()] = i
		}
	}
}

func TestSetsThatStayNamesTakeWhatTheExpressionDoes(t *testing.T) {
	r, host := rand.New(rand.NewPCG(8, 8)), testHost{env}
	named, taken := 0, 0
	for range 1500 {
		text := randomMatch(r, 2, false)
		for _, other := range []string{"$all", "{$few, $more}", "{$more, 0.0.0.3}", "0.0.0.9"} {
			if r.IntN(3) == 0 {
				text = strings.Replace(text, "$few", other, 1)
			}
		}
		m, err := ParseMatch(text)
		if err != nil {
			continue // a list within a list
		}
		products, _, err := CompileOn(host, nil, m, Permits)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		var spelt []Product
		for _, p := range products {
			named += min(1, len(p.Sets))
			clauses := host.spellOut(p)
			checkClausesAreApart(t, text, clauses)
			spelt = append(spelt, Product{Clauses: clauses})
		}
		for range 60 {
			p := randomPacket(r)
			// No packet from the port that is elsewhere comes by.
			p[InportField] %= 3
			want := p.evaluate(m, false)
			if slices.ContainsFunc(spelt, p.isIn) != want || want && IsElsewhere(host, m) {
				t.Fatalf("%s is %t for %v, but the flows disagree", text, want, p)
			}
			if want {
				taken++
			}
		}
	}
	if named < 300 || taken < 10000 {
		t.Errorf("only %d products with sets and %d matching packets were tried", named, taken)
	}
}

func TestARangeTakesTheFewestMasks(t *testing.T) {
	for text, want := range map[string]int{
		"0 <= reg0[0..15] <= 61439": 4, "1024 <= reg0[0..15] <= 2047": 1, "reg0[0..15] >= 0": 1, "1000 <= reg0[0..15] <= 1999": 7,
	} {
		if products, _, err := Compile(nil, mustParse(t, text), Permits, env); err != nil || len(products) != want {
			t.Errorf("%s takes %d flows, want %d: %v", text, len(products), want, err)
		}
	}
}
