package reach

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/agent/observe"
	"kiln/agent/trace"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A role is what a Northbound row does to a packet.
type role int

const (
	plain role = iota
	allows
	refuses
	balances
	// premises are no rows.
	premises
)

// A cause is a row that flows were made for, or an object, or something outside kiln.
type cause struct {
	role   role
	origin trace.Origin
	row    *ovsdb.Row
}

// A causeList numbers them from 1.
type causeList struct {
	causes  []cause
	numbers map[string]uint64
}

// manyCauses stands for those that an answer has no room to tell apart.
const manyCauses = 1

func newCauseList() causeList {
	many := cause{role: refuses, origin: trace.Origin{Object: "one of many rules"}}
	return causeList{causes: []cause{manyCauses: many}, numbers: map[string]uint64{"": 0}}
}

func (l *causeList) add(key string, c cause) uint64 {
	n, isKnown := l.numbers[key]
	if !isKnown {
		n = uint64(len(l.causes))
		l.numbers[key] = n
		l.causes = append(l.causes, c)
	}
	return n
}

func (l *causeList) premise(words string) *word {
	return number(l.add(words, cause{role: premises, origin: trace.Origin{Object: words}}))
}

func (l *causeList) owner(key objects.Key) *word {
	return number(l.add(key.String(), cause{role: balances, origin: trace.Origin{Object: string(key.Kind) + " " + key.Path()}}))
}

func (t *topology) causeOf(f *flow) uint64 {
	hint := f.row.ExternalIDs().Get("stage-hint")
	if n, isKnown := t.numbers[hint]; isKnown {
		return n
	}
	if !t.tracer.Origins().Decides(hint) {
		return 0
	}
	return t.add(hint, t.causeAt(hint))
}

func (t *topology) causeAt(hint string) cause {
	origins := t.tracer.Origins()
	c := cause{row: origins[hint]}
	switch action := origins.ACL(hint); {
	case action == nb.ACLActionDrop || action == nb.ACLActionReject:
		c.role = refuses
	case action != "" && action != nb.ACLActionPass:
		c.role = allows
	case c.row.Table().Name == nb.LoadBalancerTable.Table.Name:
		c.role = balances
	}
	c.origin = t.originOf(c.row)
	return c
}

// originOf names a rule as `kiln observe` does.
func (t *topology) originOf(row *ovsdb.Row) trace.Origin {
	if !slices.Contains(observe.RuleTables, row.Table().Name) {
		return t.tracer.Origins().Of(trace.HintOf(row))
	}
	rule, _ := observe.RuleOf(row)
	return trace.Origin{Object: rule.Object, Rule: rule.Words}
}

// namesPrefix begins the address sets in which the controller keeps DNS answers.
const namesPrefix = "$kiln_names_"

// assumed are the fields in which all packets are taken to be plain.
var assumed = []string{
	"ip.dscp", "ip.ecn", "ip.ttl", "ip.frag", "ip.is_frag", "ip.later_frag", "ip.first_frag", "ip6.label", "tcp.flags",
	"vlan.tci", "vlan.present", "vlan.pcp", "vlan.vid",
}

var matchColumn = ovsdb.Column[string]("match")

// dependencies says what outside kiln decides whether a row applies.
func dependencies(row *ovsdb.Row) (list []string) {
	if row == nil {
		return nil
	}
	if row.Table().Name == nb.LoadBalancerTable.Table.Name && (nb.LoadBalancer{Row: row}).HealthCheck().Len() > 0 {
		return []string{"the backends' health checks"}
	}
	text := matchColumn.Of(row)
	mentions := func(name string) bool { return strings.Contains(text, name) }
	if !mentions(namesPrefix) && !slices.ContainsFunc(assumed, mentions) {
		return nil
	}
	m, _ := lflow.ParseMatch(text)
	lflow.Names(m, func(name string) {
		if strings.HasPrefix(name, namesPrefix) {
			list = append(list, "DNS answers")
		} else if slices.Contains(assumed, name) {
			list = append(list, "the sender's "+name)
		}
	})
	slices.Sort(list)
	return slices.Compact(list)
}

// Caveats names the rules whose verdicts depend on something outside kiln.
func (a *Analysis) Caveats() []string {
	north := a.network.North
	if north == nil {
		return nil
	}
	found := map[string]bool{}
	for _, table := range []string{nb.ACLTable.Table.Name, nb.LogicalRouterPolicyTable.Name, nb.NATTable.Name} {
		for row := range north.Rows(table) {
			for _, what := range dependencies(row) {
				assumption := "a plain packet is assumed"
				if what == "DNS answers" {
					assumption = "only the addresses that are known now count"
				}
				found[fmt.Sprintf("%v depends on %s: %s", a.originOf(row), what, assumption)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// An ending is what becomes of a packet that does not go on.
type ending int

const (
	dropped ending = iota
	rejected
	answered
	unadmitted
	notOnHost
)

// A loss is packets that end at one flow, or for one reason.
type loss struct {
	// The packets are those of the state that are among these.
	state
	among set
	end   ending
	// words are set, or else follow from the stage and the flow's cause.
	words, stage string
	hint         *word
}

// A verdict is a cause, and what it has done.
type verdict struct {
	cause uint64
	words string
}

// explain divides some packets of a loss by why they end.
func (w *walk) explain(l *loss, packets set, yield func(verdict, set)) {
	by := l.hint
	if strings.Contains(l.stage, "acl") || strings.HasSuffix(l.stage, "_reject") {
		by = l.get(refuserField)
	} else if by == nil {
		by = zero
	}
	w.split(by, packets, func(n uint64, packets set) {
		if strings.Contains(l.stage, "acl") && w.causes[n].role != refuses {
			n = 0
		}
		yield(verdict{cause: n, words: l.describe(w.causes[n])}, packets)
	})
}

func (l *loss) describe(c cause) string {
	verb := "dropped"
	if l.end == rejected {
		verb = "rejected"
	}
	switch {
	case l.words != "":
		return l.words
	case l.end == answered:
		return "answered by a router"
	case l.end == unadmitted:
		return fmt.Sprintf("dropped by %v, which does not admit the source", c.origin)
	case l.end == notOnHost:
		return fmt.Sprintf("dropped by %v, which has no backend on the Node that is dialled", c.origin)
	case strings.Contains(l.stage, "port_sec"):
		return "dropped by port security"
	case c.role == balances:
		return fmt.Sprintf("%s by %v, which has no backend", verb, c.origin)
	case c.origin.Object != "":
		return fmt.Sprintf("%s by %v", verb, c.origin)
	case strings.Contains(l.stage, "acl"):
		return verb + " by an ACL, or by default_acl_drop"
	case strings.Contains(l.stage, "routing"):
		return "dropped by a router, which has no route"
	case strings.Contains(l.stage, "l2_") || strings.Contains(l.stage, "arp_re"):
		return "dropped, as no port has the address"
	}
	return verb + " at the stage " + l.stage
}
