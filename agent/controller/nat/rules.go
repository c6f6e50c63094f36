package nat

import (
	"cmp"
	"net/netip"

	"kiln/agent/controller/egress"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
)

var translationTypes = []objects.TranslationType{objects.Floating, objects.SourceOnly, objects.PortForward, objects.Balanced}

// A rule is one of any kind, with its two ends, or why it is not in force.
type rule struct {
	objects.Translation
	given objects.Translated
	status.Seniority
	// hasOuter and hasBoth say which ends its status shows already.
	hasOuter, hasBoth bool
	// wait is why it has only a claim.
	wait status.Refusal
	at   egress.UplinkKey
	// target is the port of its ipName, or of the Pod whose annotation it stands for. pod is the key of that.
	target endpoint.Member
	pod    objects.Key
	// ports and backends are those of a RouterLBRule.
	ports    []objects.BalancedPort
	backends []netip.Addr
	// lacking is an inner network whose IP family its address does not have.
	lacking netip.Prefix
	status.Refusal
}

type ruleSpec interface {
	objects.CustomSpec
	Translation() objects.Translation
}

type ruleResult interface {
	comparable
	Holding() objects.Holding
}

// A ruleKind declares the status of one kind, once the rules in force are known.
type ruleKind func(inForce *derive.Table[objects.Key, rule])

func readRules[S ruleSpec, R ruleResult](t *Translations, all *derive.Collector[objects.Key, rule], kind objects.Kind,
	resultOf func(objects.Translation, objects.Translated) R,
) ruleKind {
	k := status.Read[S, R](t.feed, kind)
	derive.Each(k.Specs, "ends of a rule", func(r *derive.Run, key objects.Key, a status.Accepted[S]) {
		u := rule{Translation: a.Spec.Translation(), Seniority: a.Seniority}
		last := k.LastResult(r, key)
		u.Refusal = t.findEnds(r, &u, last.Holding())
		u.given.Waits = u.wait.IsRefused()
		now := resultOf(u.Translation, u.given)
		u.hasOuter, u.hasBoth = now.Holding() == last.Holding(), now == last
		all.Emit(r, key, u)
	})
	return func(inForce *derive.Table[objects.Key, rule]) {
		k.DeclareStatus(t.Statuses, func(r *derive.Run, p *status.Report[S, R]) {
			u, isValid := inForce.Get(r, p.Key)
			p.State = u.Refusal
			if !isValid || u.IsRefused() {
				return
			}
			p.Result = resultOf(u.Translation, u.given)
			p.State = cmp.Or(u.wait, t.checkWayOut(r, u))
			if u.lacking.IsValid() && !p.State.IsRefused() {
				p.State = status.Refuse(objects.ReasonInvalid, "%v is left out, as the %v lacks that IP family", u.lacking, u.Address)
			}
		})
	}
}

// declareRules returns them, and the inner networks that they translate.
func (t *Translations) declareRules(balancers *derive.Table[objects.Key, Balancer],
) (*derive.Table[objects.Key, rule], *derive.Table[slot, claim]) {
	all := derive.NewCollector[objects.Key, rule](t.engine, "rule of a public address")
	ovn, iptables := objects.Translation.OvnResult, objects.Translation.IptablesResult
	kinds := []ruleKind{
		readRules[objects.OvnFipSpec](t, all, objects.KindOvnFip, ovn),
		readRules[objects.OvnSnatSpec](t, all, objects.KindOvnSnatRule, ovn),
		readRules[objects.OvnDnatSpec](t, all, objects.KindOvnDnatRule, ovn),
		readRules[objects.IptablesFIPSpec](t, all, objects.KindIptablesFIPRule, iptables),
		readRules[objects.IptablesSnatSpec](t, all, objects.KindIptablesSnatRule, iptables),
		readRules[objects.IptablesDnatSpec](t, all, objects.KindIptablesDnatRule, iptables),
		t.readWishes(all),
	}
	t.readBalancers(all, balancers)
	rules := derive.Unique(all)
	t.users = derive.NewIndex(rules, func(_ objects.Key, u rule) (addressUse, bool) { return addressUse{u.Address, u.Type}, true })
	// Those that lose to a rule in force go first, so that they keep nothing from others.
	rules, _ = t.contest(rules, func(d demand) bool { return d.isHeld })
	rules, inner := t.contest(rules, func(demand) bool { return true })
	t.declareRows(rules)
	for _, declareStatus := range kinds {
		declareStatus(rules)
	}
	return rules, inner
}

// findEnds gives a rule its router, and its addresses on both sides.
func (t *Translations) findEnds(r *derive.Run, u *rule, held objects.Holding) status.Refusal {
	if t.site.IsSplit() {
		return notInZones
	}
	a, exists := t.addresses.Get(r, u.Address)
	switch {
	case !exists:
		return status.Refuse(objects.ReasonAddressNotFound, "no %v is in force", u.Address)
	case a.IsRefused() && (a.Reason != objects.ReasonNoGateway || len(a.IPs()) == 0):
		return a.At(u.Address.String())
	case a.use == objects.ForNode:
		return status.Refuse(objects.ReasonInvalid, "the %v is of the type lsp, which no rule may use", u.Address)
	}
	vpc, inner, refused := t.innerEndOf(r, u)
	if refused.Reason == objects.ReasonPodNotFound && u.keep(held, a, refused) {
		return status.Refusal{}
	}
	if refused.IsRefused() {
		return refused
	}
	u.at = egress.UplinkKey{Router: vpc, Subnet: a.Subnet}
	if a.gateway != "" {
		u.at.Router = a.router
	} else if a.router != "" && a.router != vpc {
		return status.Refuse(objects.ReasonNotAllowed, "the %v is that of the Vpc %s, and not of %s", u.Address, a.router, vpc)
	}
	uplink := t.uplinkOf(r, u.at.Router, a.gateway, a.Subnet)
	if uplink.IsRefused() && uplink.Reason != objects.ReasonNoGateway {
		return uplink.Refusal
	}
	u.wait = uplink.Refusal
	u.given = objects.Translated{Vpc: uplink.Vpc, Gateway: a.gateway}
	if u.Type == objects.Balanced {
		u.given.Outer = a.IPs()
		return status.Refusal{}
	}
	for _, network := range inner {
		if outer := ipam.OfFamily(a.IPs(), network.Addr().Is4()); outer.IsValid() {
			u.given.Outer = append(u.given.Outer, outer)
			u.given.Inner = append(u.given.Inner, network)
		} else if len(u.Inner) > 0 {
			u.lacking = network
		}
	}
	if len(u.given.Outer) == 0 {
		return status.Refuse(objects.ReasonInvalid, "the %v has no address of the IP family of %v", u.Address, inner[0].Addr())
	}
	return t.checkInnerEnd(r, *u)
}

// keep lets a rule whose Pod has gone wait with the outer end that it had, so that no rival takes that during a restart.
func (u *rule) keep(held objects.Holding, a publicAddress, why status.Refusal) (hasAny bool) {
	for _, ip := range a.IPs() {
		if text := ip.String(); text == held.V4 || text == held.V6 {
			u.given.Outer = append(u.given.Outer, ip)
		}
	}
	u.given.Vpc = held.Vpc
	u.at = egress.UplinkKey{Router: held.Vpc, Subnet: a.Subnet}
	u.wait = why
	return len(u.given.Outer) > 0
}

// innerEndOf returns at least one network, or a refusal. A balancer has none.
func (t *Translations) innerEndOf(r *derive.Run, u *rule) (vpc string, inner []netip.Prefix, _ status.Refusal) {
	switch {
	case u.IPName != "":
		var exists bool
		u.pod = t.endpointNamed(r, u.IPName)
		u.target, exists = t.Addresses.Ports.Members.Get(r, u.pod)
		if !exists {
			return "", nil, status.Refuse(objects.ReasonPodNotFound, "no Pod or machine that runs has the IP %q", u.IPName)
		}
		vpc, inner = u.target.Vpc, singles(u.target.IPs)
	case u.pod.Name != "":
		vpc, inner = u.target.Vpc, singles(u.target.IPs)
	case u.Vip != "":
		key := objects.KindVip.Named(u.Vip)
		given, exists := t.Addresses.Vips.Given(r, key)
		l, isInForce := t.Subnets.Layouts.Get(r, given.Subnet)
		if !exists || !isInForce {
			return "", nil, status.Refuse(objects.ReasonVipNotFound, "no %v is in force", key)
		}
		t.Addresses.Vips.Use(r, key)
		vpc, inner = l.Vpc, singles(given.IPs)
	case u.Subnet != "":
		l, exists := t.Subnets.Layouts.Get(r, u.Subnet)
		if !exists {
			return "", nil, status.Refuse(objects.ReasonSubnetNotFound, "no Subnet %q is in force", u.Subnet)
		}
		vpc, inner = l.Vpc, l.Networks()
	default:
		return u.Vpc, u.Inner, status.Refusal{}
	}
	if u.Vpc != "" && u.Vpc != vpc {
		return "", nil, status.Refuse(objects.ReasonNotAllowed, "%s is in the Vpc %s, and not in %s", u.IPName+u.Vip+u.Subnet, vpc, u.Vpc)
	}
	return vpc, inner, status.Refusal{}
}

func singles(ips []netip.Addr) (networks []netip.Prefix) {
	for _, ip := range ips {
		networks = append(networks, netip.PrefixFrom(ip, ip.BitLen()))
	}
	return networks
}

// endpointNamed takes only the name from the IP object, which may outlast its port for a moment.
func (t *Translations) endpointNamed(r *derive.Run, name string) objects.Key {
	if key, isKnown := t.Addresses.Assignments.Named.Get(r, name); isKnown {
		return key
	}
	ip, exists := t.IPObjects.Get(r, objects.KindIP.Named(name))
	if !exists {
		return objects.Key{}
	}
	return ip.Interface()
}

// checkInnerEnd refuses an address that is on the outer side, where other Vpcs are too.
func (t *Translations) checkInnerEnd(r *derive.Run, u rule) status.Refusal {
	outside := t.Subnets.Layouts.Must(r, u.at.Subnet).Networks()
	for _, network := range u.given.Inner {
		if u.Type != objects.SourceOnly && ipam.IsWithin(network.Addr(), outside) {
			return status.Refuse(objects.ReasonOverlap, "%v is in the external Subnet %s", network.Addr(), u.at.Subnet)
		}
	}
	return status.Refusal{}
}
