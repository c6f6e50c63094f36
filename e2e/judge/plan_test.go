package judge_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/objects/manifest"
	"kiln/agent/plan"
	"kiln/agent/reach"
	"kiln/agent/trace"
	of "kiln/datapath/openflow"
	"kiln/e2e/fixture"
	"kiln/e2e/judge"
)

// A link is a connection, with the port that gets it. That is empty for the outside.
type link struct {
	from    string
	dialled netip.AddrPort
	to      string
}

func (l link) hasTwoEnds() bool {
	return !slices.Contains(trace.PortNames(l.from), l.to) && (l.to != "" || l.from != outside)
}

type planTrial struct {
	*judge.Cluster
	*rand.Rand
	senders, addresses []string
}

func (x *planTrial) pick(choices ...string) string { return choices[x.IntN(len(choices))] }

// links traces each sender to each address.
func (x *planTrial) links() map[link]bool {
	all := map[link]bool{}
	for _, from := range x.senders {
		for _, address := range x.addresses {
			for _, port := range []uint16{80, 81} {
				for _, path := range x.Trace(judge.Packet{From: from, To: address, Port: port}) {
					l := link{from: from, dialled: netip.AddrPortFrom(netip.MustParseAddr(address), port), to: path.Port}
					if strings.Contains(path.Summary, "sends it out") || strings.Contains(path.Summary, "physical network") {
						l.to = ""
					}
					// A Service's address that no Service has leads nowhere, whatever the hosts do with it.
					isUnused := l.to == "" && address == "10.96.0.80"
					if !isUnused && path.Verdict == trace.Delivered && l.hasTwoEnds() {
						all[l] = true
					}
				}
			}
		}
	}
	return all
}

func (x *planTrial) connection(l link) reach.Connection {
	c := reach.Connection{From: reach.End{Kind: reach.KindOutside}, To: reach.End{Port: l.to}, Protocol: uint8(of.TCP), Dialled: l.dialled}
	source := l.from
	if l.from != outside {
		c.From, source = reach.End{Port: trace.PortNames(l.from)[0]}, x.Address(l.from)
	}
	if l.to == "" {
		c.To.Kind = reach.KindOutside
	}
	c.Source = netip.AddrPortFrom(netip.MustParseAddr(source), 49152)
	return c
}

// randomObject returns one of a few, so that most changes edit an object that exists.
func (x *planTrial) randomObject() (objects.Key, string) {
	app := func() string { return x.pick("{}", "{matchLabels: {app: web}}", "{matchLabels: {app: friend}}") }
	network := func() string {
		return x.pick("10.1.0.0/24", "10.2.0.0/24", "203.0.113.0/24", x.Address("ns/web")+"/32")
	}
	port := func() string { return x.pick("80", "81") }
	direction, side := "ingress", "from"
	if x.IntN(2) == 0 {
		direction, side = "egress", "to"
	}
	switch x.IntN(8) {
	case 0, 1:
		peer := x.pick("{podSelector: "+app()+"}", "{namespaceSelector: {}, podSelector: "+app()+"}", "{ipBlock: {cidr: "+network()+"}}")
		return objects.KindNetworkPolicy.At(x.pick("ns", "far") + "/" + direction), fmt.Sprintf(
			"podSelector: %s, policyTypes: [%s], %s: [{%s: [%s], ports: [{port: %s}]}]",
			app(), strings.ToUpper(direction[:1])+direction[1:], direction, side, peer, port())
	case 2:
		return objects.KindAdminPolicy.Named("admin"), fmt.Sprintf(
			"priority: 1, subject: {pods: {namespaceSelector: {}, podSelector: %s}}, %s: [{action: %s, "+
				"%s: [{pods: {namespaceSelector: {}, podSelector: %s}}]}]",
			app(), direction, x.pick("Allow", "Deny", "Deny", "Pass"), side, app())
	case 3:
		rule := groupRule(1, x.pick("allow", "allow", "drop"), x.pick(network(), "0.0.0.0/0"))
		return objects.KindSecurityGroup.Named("group"), ingress(rule) + egress(groupRule(1, "allow", "0.0.0.0/0"))
	case 4:
		return objects.KindSubnet.Named("own"), fmt.Sprintf("%sacls: [{direction: %s, priority: 2500, action: %s, "+
			"match: 'ip4.src == %s && tcp.dst == %s'}]",
			ownSubnet, x.pick("to-lport", "from-lport"), x.pick("drop", "reject"), network(), port())
	case 5:
		return objects.KindVpc.Named("ovn-cluster"), x.pick(
			fmt.Sprintf("policyRoutes: [{priority: 32000, action: drop, match: 'ip4.src == %s && ip4.dst == %s'}]", network(), network()),
			fmt.Sprintf("staticRoutes: [{cidr: 203.0.113.0/24, nextHopIP: %s}]", x.Address(x.pick("far/web", "ns/web"))))
	case 6:
		if x.Mode == judge.Central {
			return objects.KindOvnFip.Named("fip"), "ovnEip: fixed, ipName: " + x.pick("web.red", "web.blue")
		}
	}
	return objects.KindService.At("ns/front"), fmt.Sprintf("clusterIP: 10.96.0.80, externalIPs: [198.51.100.80], selector: {app: %s}, "+
		"ports: [{port: %s, targetPort: %s}]", x.pick("web", "friend", "none"), port(), port())
}

func proposalOf(key objects.Key, spec string) manifest.Proposal {
	return manifest.Of("change.yaml", []byte(fixture.Object(string(key.Kind), key.Path(), spec))).Propose("")
}

func TestRandomPlansComeTrue(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			x := &planTrial{Rand: rand.New(rand.NewPCG(seed, 23))}
			x.Cluster = withPublicNetwork(t, []judge.Mode{judge.Central, judge.Zones}[seed%2])
			x.ChecksReach = false
			populate(x.Cluster)
			x.Apply(object(objects.KindOvnEip, "fixed", "v4Ip: 172.20.0.50"), group("group", ""))
			x.Apply(object(objects.KindOvnEip, "shared", ""), object(objects.KindOvnSnatRule, "red", "ovnEip: shared, vpcSubnet: red-net"))
			x.Pod("ns/grouped", "a", inGroups("group"))
			x.senders = []string{"ns/web", "ns/friend", "ns/grouped", "far/web", "far/stranger", "red/web", outside}
			x.addresses = []string{"10.96.0.80", "198.51.100.80", "172.20.0.50", "203.0.113.200"}
			for _, pod := range x.senders[:4] {
				x.addresses = append(x.addresses, x.Address(pod))
			}
			before, changed := x.links(), 0
			for range 20 {
				before, changed = x.tryPlan(t, before, changed)
			}
			if changed < 50 {
				t.Errorf("only %d connections have opened or closed, which shows too little", changed)
			}
		})
	}
}

func (x *planTrial) tryPlan(t *testing.T, before map[link]bool, changed int) (map[link]bool, int) {
	key, spec := x.randomObject()
	isKept := key.Kind == objects.KindSubnet || key.Kind == objects.KindVpc || key.Kind == objects.KindSecurityGroup
	change := plan.Change{Proposal: proposalOf(key, spec), IsDeletion: x.IntN(4) == 0 && !isKept}
	rows := x.Rows("ACL")
	p, err := x.Model().Plan(t.Context(), change)
	if err != nil || len(change.Faults) > 0 || rows != x.Rows("ACL") {
		t.Fatal(err, change.Faults)
	}
	if change.IsDeletion {
		x.Delete(key)
	} else {
		x.Apply(object(key.Kind, key.Path(), spec))
	}
	after := x.links()
	all := maps.Clone(before)
	maps.Copy(all, after)
	// A plan must also not name what is closed before and after.
	for l := range all {
		for _, from := range x.senders {
			if other := (link{from, l.dialled, l.to}); other.hasTwoEnds() {
				all[other] = true
			}
		}
	}
	for l := range all {
		has := func(g reach.Group) bool { return g.Has(x.connection(l), "") }
		opens, closes := slices.ContainsFunc(p.Opens, has), slices.ContainsFunc(p.Closes, has)
		if opens != (after[l] && !before[l]) || closes != (before[l] && !after[l]) {
			t.Fatalf("with %v {%s}, deleted: %v\n%v passed: %v, and passes: %v; but the plan opens it: %v, and closes it: %v\n"+
				"opens: %v\ncloses: %v",
				key, spec, change.IsDeletion, l, before[l], after[l], opens, closes, describe(p.Opens), describe(p.Closes))
		}
		if opens || closes {
			changed++
		}
	}
	return after, changed
}

func (l link) String() string { return fmt.Sprintf("%s to %q at %v", l.from, l.to, l.dialled) }

func describe(groups []reach.Group) (text string) {
	for _, g := range groups {
		text += fmt.Sprintf("\n%v: %s", g, g.Why)
	}
	return text
}
