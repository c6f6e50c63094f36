package observe

import (
	"testing"

	"kiln/agent/objects"
)

func TestARuleGetsNoCountOfAnotherThatHadItsName(t *testing.T) {
	count := func(row string, packets uint64, isFormer bool) RuleCount {
		rule := Rule{Object: "NetworkPolicy shop/web", Words: "ingress[0]", Row: row}
		return RuleCount{Rule: rule, Action: Allow, Packets: packets, IsFormer: isFormer}
	}
	counts := []RuleCount{count("old", 20, true), count("new", 1, false), count("new", 2, true), count("other", 4, false)}
	r := Report{Rules: SumRules(counts)}
	r.Complete(Query{Rules: true}, nil, objects.View{})
	if len(r.Rules) != 1 || r.Rules[0].Packets != 7 {
		t.Errorf("got %+v", r.Rules)
	}
}
