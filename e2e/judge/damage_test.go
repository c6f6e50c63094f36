package judge_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

var seeds = flag.Uint64("seeds", 2, "how many seeds each test of damage takes")

// A trial makes edits twice, first damaged and then whole, and compares what passes.
type trial struct {
	*judge.Cluster
	*rand.Rand
	t *testing.T
	// own are the packets of the tenant whose edits are damaged, and others those of another.
	own, others []judge.Packet
	// blocked and passed count the packets that could have shown a fault.
	blocked, passed int
}

func (x *trial) verdicts(packets []judge.Packet) (passes []bool) {
	for _, p := range packets {
		passes = append(passes, x.Passes(p))
	}
	return passes
}

func pick[T any](x *trial, choices ...T) T { return choices[x.IntN(len(choices))] }

// step restarts at random between any two things that happen.
func (x *trial) step(what string, damaged, whole func()) {
	x.t.Helper()
	before := x.verdicts(x.own)
	if x.IntN(3) == 0 {
		x.Kill()
	}
	damaged()
	if x.IntN(3) == 0 {
		x.Round()
		x.Kill()
	}
	x.Settle()
	if x.IntN(3) == 0 {
		x.Restart()
	}
	during, problems := x.verdicts(x.own), x.Problems()
	if at := slices.Index(x.verdicts(x.others), false); at >= 0 {
		x.t.Fatalf("%.600s\nstops another tenant's %+v; problems:\n%.2000s", what, x.others[at], problems)
	}
	if x.Panics != nil {
		x.Panics = nil
		x.Kill()
	}
	whole()
	x.Settle()
	for i, after := range x.verdicts(x.own) {
		switch {
		case before[i] || after:
			x.passed++
		case during[i]:
			x.t.Fatalf("%.600s\nlets %+v pass; problems:\n%.2000s", what, x.own[i], problems)
		default:
			x.blocked++
		}
	}
}

func (x *trial) expectBothKinds() {
	if x.blocked < 10 || x.passed < 10 {
		x.t.Errorf("only %d packets were forbidden, and %d allowed", x.blocked, x.passed)
	}
}

// A target is the keys of a role that have some words in their subject.
type target struct{ role, words string }

// panicAt has one rule in four panic there.
func (x *trial) panicAt(target target) {
	salt := x.Uint64()
	x.Panics = func(in, rule, subject string) bool {
		return in == target.role && strings.Contains(subject, target.words) && ovsdb.DeriveUUID(fmt.Append(nil, salt, rule))[0]%4 == 0
	}
}

// oversized is true of every packet here, and needs more flows than a host takes.
var oversized = func() string {
	var terms []string
	for i := range 24 {
		terms = append(terms, fmt.Sprintf("((ip4.src != 192.0.2.%d && ip4.dst != 192.0.2.%[1]d) || (tcp.src != %[1]d && tcp.dst != %[1]d))",
			i+1))
	}
	return strings.Join(terms, " && ")
}()

var network = regexp.MustCompile(`10\.\d+\.0\.0/24|\$peers`)

// damageMatch returns one that is invalid, or that cannot be had as it was meant.
func (x *trial) damageMatch(match string) string {
	return pick(x,
		strings.Replace(match, "==", "=", 1), strings.Replace(match, "ip4.", "ipv4.", 1), strings.Replace(match, "}", "", 1)+" &&",
		"("+match, "("+match+") || ip4.src == $missing", network.ReplaceAllLiteralString(match, "$missing"),
		match+" && ip4.src != $missing", match+" && "+oversized)
}

func (x *trial) match() string {
	return pick(x, "ip4.src == 10.2.0.0/24", "ip4.src == 10.1.0.0/24") + " && ip4.dst == 10.1.0.0/24 && tcp.dst == " + pick(x, "{80}",
		"{443}", "{80, 443}")
}

func (x *trial) several(item func() string) string {
	list := []string{item()}
	for range x.IntN(3) {
		list = append(list, item())
	}
	return "[" + strings.Join(list, ", ") + "]"
}

// edit returns a valid version of one of the tenant's objects.
func (x *trial) edit() string {
	priority := 2000
	level := func() int { priority += 10; return priority }
	pods := func() string {
		return "podSelector: {matchLabels: {app: " + pick(x, "friend", "stranger", "web") + "}}"
	}
	port := func() int { return pick(x, 80, 443) }
	switch x.IntN(5) {
	case 0:
		return subnet("own", ownSubnet+fmt.Sprintf("private: %v, acls: %s", x.IntN(4) == 0, x.several(func() string {
			return fmt.Sprintf("{direction: to-lport, priority: %d, action: %s, match: '%s'}", level(),
				pick(x, "drop", "drop", "allow-related"), x.match())
		})))
	case 1:
		return vpc("ovn-cluster", "policyRoutes: "+x.several(func() string {
			return fmt.Sprintf("{priority: %d, action: %s, match: '%s'}", 30000+level(), pick(x, "drop", "allow"), x.match())
		}))
	case 2:
		return object(objects.KindNetworkPolicy, "ns/web", "podSelector: {matchLabels: {app: web}}, ingress: "+x.several(func() string {
			return fmt.Sprintf("{from: [{namespaceSelector: {}, %s}], ports: [{port: %d}]}", pods(), port())
		}))
	case 3:
		return object(objects.KindAdminPolicy, "admin", "priority: 5, "+toWeb+"ingress: "+x.several(func() string {
			return fmt.Sprintf("{action: %s, from: [{pods: {namespaceSelector: {}, %s}}], ports: [{portNumber: {port: %d}}]}",
				pick(x, "Deny", "Deny", "Allow", "Pass"), pods(), port())
		}))
	}
	return object(objects.KindEgressFirewall, "ns/default", "egress: "+x.several(func() string {
		return fmt.Sprintf("{type: %s, to: {cidrSelector: 203.0.113.0/24}, ports: [{protocol: TCP, port: %d}]}",
			pick(x, "Deny", "Deny", "Allow"), port())
	}))
}

var (
	fieldName = regexp.MustCompile(
		`"(acls|action|direction|egress|from|ingress|match|matchLabels|podSelector|policyRoutes|ports?|private|subject|to|type)":`)
	checked   = regexp.MustCompile(`"(Allow|Deny|Pass|TCP|allow|drop|to-lport|[0-9./]+)"|:(80|443)\b`)
	matchText = regexp.MustCompile(`ip4\.src[^"]*`)
)

// damage returns the spec with one thing wrong, or as it is if it has no place for what was drawn.
func (x *trial) damage(spec string) string {
	replaceOne := func(pattern *regexp.Regexp, with func(string) string) string {
		places := pattern.FindAllStringIndex(spec, -1)
		if len(places) == 0 {
			return spec
		}
		at := pick(x, places...)
		return spec[:at[0]] + with(spec[at[0]:at[1]]) + spec[at[1]:]
	}
	switch x.IntN(5) {
	case 0:
		return replaceOne(fieldName, func(name string) string { return name[:2] + name[1:] })
	case 1:
		return replaceOne(checked, func(value string) string { return value[:2] + value[1:2] + "000" + value[2:] })
	case 2:
		return spec[:1+x.IntN(len(spec)-2)]
	}
	return replaceOne(matchText, x.damageMatch)
}

func TestDamagedObjectsOpenNothingAndStopNobodyElse(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			x := &trial{
				Cluster: judge.New(t, []judge.Mode{judge.Central, judge.Zones}[seed%2]), Rand: rand.New(rand.NewPCG(seed, 15)), t: t,
			}
			populate(x.Cluster)
			for _, port := range []uint16{80, 443} {
				x.own = append(x.own,
					judge.Packet{From: "ns/friend", To: "ns/web", Port: port}, judge.Packet{From: "far/stranger", To: "ns/web", Port: port},
					judge.Packet{From: "ns/web", To: outside, Port: port})
			}
			x.others = []judge.Packet{{From: "far/stranger", To: "far/web", Port: 80}, {From: "far/web", To: outside, Port: 443}}
			for range 40 {
				whole, err := judge.Parse(x.edit())
				if err != nil {
					t.Fatal(err)
				}
				damaged := whole
				damaged.Spec = x.damage(whole.Spec)
				what := fmt.Sprint(whole.Key, " ", damaged.Spec)
				if damaged.Spec == whole.Spec {
					what = "a panic at " + what
				}
				x.step(what, func() {
					if damaged.Spec == whole.Spec {
						x.panicAt(pick(x, target{"controller", whole.Key.String()}, target{"northd", "ACL"}))
					}
					x.Store(damaged)
				}, func() { x.Store(whole) })
			}
			x.expectBothKinds()
		})
	}
}

func TestDamagedRowsOpenNothingAndStopNobodyElse(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			x := &trial{Cluster: judge.New(t, judge.Central), Rand: rand.New(rand.NewPCG(seed, 16)), t: t}
			id := func(name string) ovsdb.UUID { return ovsdb.DeriveUUID([]byte(name)) }
			x.addSwitch(id("own"), map[string]string{"web": "10.1.0.2", "friend": "10.1.0.3", "stranger": "10.2.0.2"})
			x.addSwitch(id("other"), map[string]string{"server": "10.1.0.2", "client": "10.2.0.2"})
			x.Northbound(ovsdb.Insert("Address_Set", id("peers"), nb.AddressSetTable.Name.Is("peers"),
				nb.AddressSetTable.Addresses.Is("10.2.0.0/24")))
			for _, port := range []uint16{80, 443} {
				x.own = append(x.own, judge.Packet{From: "friend", To: "web", Port: port},
					judge.Packet{From: "stranger", To: "web", Port: port})
			}
			x.others = []judge.Packet{{From: "client", To: "server", Port: 80}}
			var rows [4]ovsdb.UUID
			for range 40 {
				at, action, isInPlace := x.IntN(len(rows)), pick(x, nb.ACLActionDrop, nb.ACLActionDrop, nb.ACLActionAllowRelated),
					x.IntN(2) == 0
				put := func(match string) {
					t := nb.ACLTable
					fields := []ovsdb.Field{
						t.Direction.Is(nb.ACLDirectionToLport), t.Priority.Is(int64(at + 1)), t.Action.Is(action), t.Match.Is(match),
					}
					if isInPlace && rows[at] != (ovsdb.UUID{}) {
						x.Northbound(ovsdb.Update("ACL", rows[at], fields...))
						return
					}
					old := ovsdb.SetOf(ovsdb.AtomOf(rows[at]))
					rows[at] = ovsdb.NewUUID()
					x.Northbound(ovsdb.Insert("ACL", rows[at], fields...),
						ovsdb.Mutate("Logical_Switch", id("own"), "acls", old, ovsdb.SetOf(ovsdb.AtomOf(rows[at]))))
				}
				whole := strings.Replace(x.match(), "10.2.0.0/24", pick(x, "10.2.0.0/24", "$peers"), 1)
				damaged := pick(x, whole, x.damageMatch(whole), x.damageMatch(whole), x.damageMatch(whole))
				x.step(fmt.Sprintf("%s %s (in place: %v, panics: %v)", action, damaged, isInPlace, damaged == whole), func() {
					if damaged == whole {
						x.panicAt(target{"northd", "ACL"})
					}
					put(damaged)
				}, func() { put(whole) })
			}
			x.expectBothKinds()
		})
	}
}

func (x *trial) addSwitch(id ovsdb.UUID, ports map[string]string) {
	var ops []ovsdb.Op
	var members []ovsdb.UUID
	for name, ip := range ports {
		port, t := ovsdb.DeriveUUID([]byte(name)), nb.LogicalSwitchPortTable
		members = append(members, port)
		ops = append(ops, ovsdb.Insert("Logical_Switch_Port", port, t.Name.Is(name),
			t.Addresses.Is(fmt.Sprintf("02:00:00:00:%02x:%02x %s", port[0], port[1], ip))))
	}
	x.Northbound(append(ops, ovsdb.Insert("Logical_Switch", id, nb.LogicalSwitchTable.Ports.Is(members...)))...)
}
