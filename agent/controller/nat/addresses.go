package nat

import (
	"strings"

	"kiln/agent/controller/address"
	"kiln/agent/controller/egress"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A publicAddress is what an OvnEip or an IptablesEIP has, or why it has nothing.
type publicAddress struct {
	objects.Port
	use objects.AddressUse
	// router is the only one that may have it, if there is such. gateway names that router's VpcNatGateway.
	router, gateway string
	status.Refusal
}

type addressUse struct {
	address objects.Key
	as      objects.TranslationType
}

func (q *Requests) askForAddresses(ports *endpoint.Requests) {
	asked := derive.NewCollector[objects.Key, objects.PublicAddress](q.engine, "public address")
	ofRouters := derive.NewCollector[string, objects.PublicAddress](q.engine, "address of a Vpc's port")
	ask := func(r *derive.Run, key objects.Key, uid objects.UID, a objects.PublicAddress) {
		asked.Emit(r, key, a)
		if a.Use == objects.ForRouter {
			ofRouters.Emit(r, key.Name, a)
		} else if !q.site.IsSplit() {
			ports.Reserve(r, key, endpoint.Reservation{Request: a.Request, UID: uid})
		}
	}
	q.ovnEips = status.Read[objects.OvnEipSpec, objects.OvnEipResult](q.feed, objects.KindOvnEip)
	derive.Each(q.ovnEips.Specs, "OvnEip's request", func(r *derive.Run, key objects.Key, a status.Accepted[objects.OvnEipSpec]) {
		ask(r, key, a.UID, a.Spec.Address())
	})
	q.iptablesIPs = status.Read[objects.IptablesEIPSpec, objects.IptablesEIPResult](q.feed, objects.KindIptablesEIP)
	derive.Each(q.iptablesIPs.Specs, "IptablesEIP's request",
		func(r *derive.Run, key objects.Key, a status.Accepted[objects.IptablesEIPSpec]) {
			address := a.Spec.Address()
			address.IsAnnounced = q.iptablesIPs.Objects.Must(r, key).Announcement() != objects.NotAnnounced
			ask(r, key, a.UID, address)
		})
	q.asked = derive.Unique(asked)
	q.OfRouters = derive.Unique(ofRouters)
}

// declareAddresses includes that of each Vpc's port, for which Kube-OVN would make an OvnEip.
func (t *Translations) declareAddresses(ofVpcs *derive.Table[egress.UplinkKey, egress.Uplink]) {
	all := derive.NewCollector[objects.Key, publicAddress](t.engine, "public address in force")
	derive.Each(t.asked, "public address in force", func(r *derive.Run, key objects.Key, asked objects.PublicAddress) {
		a := t.addressOf(r, key, asked)
		all.Emit(r, key, a)
		for _, ip := range a.IPs() {
			if a.gateway != "" && !a.IsRefused() {
				t.North.Groups.AddToSet(r, owned.SetFor(addressSetsOf(a.gateway), ip), ip.String())
			}
		}
	})
	derive.Each(ofVpcs, "address of a Vpc's port", func(r *derive.Run, at egress.UplinkKey, u egress.Uplink) {
		if key := objects.KindOvnEip.Named(at.Router + "-" + at.Subnet); !t.asked.Has(r, key) {
			all.Emit(r, key, publicAddress{Port: u.Port, use: objects.ForRouter, router: at.Router, Refusal: u.Refusal})
		}
	})
	t.addresses = derive.Merge(all, func(_ objects.Key, list []publicAddress) (publicAddress, error) { return list[0], nil })
}

func (t *Translations) addressOf(r *derive.Run, key objects.Key, asked objects.PublicAddress) publicAddress {
	a := publicAddress{use: asked.Use, gateway: asked.Gateway}
	if t.site.IsSplit() {
		a.Refusal = notInZones
		return a
	}
	if asked.Use == objects.ForRouter {
		a.router = strings.TrimSuffix(key.Name, "-"+asked.Subnet)
		u := t.uplinkOf(r, a.router, "", asked.Subnet)
		a.Port, a.Refusal = u.Port, u.Refusal
		return a
	}
	given := t.Addresses.Assignments.ByEndpoint.OrZero(r, key)
	if given.IsRefused() {
		a.Refusal = given.Refusal
		return a
	}
	a.Port = given.Port
	if l := t.Subnets.Layouts.Must(r, a.Subnet); l.Vlan == "" && objects.IsOwnProvider(l.Provider) {
		a.Refusal = status.Refuse(objects.ReasonSubnetInvalid, "the Subnet %s is on no physical network: it needs a vlan", a.Subnet)
		return a
	}
	if a.gateway != "" {
		a.router = routerOf(a.gateway)
		a.Refusal = t.uplinkOf(r, a.router, a.gateway, a.Subnet).Refusal
	}
	return a
}

// uplinkOf returns the port of a Vpc's router, or with a gateway's name of that one's.
func (t *Translations) uplinkOf(r *derive.Run, router, gateway, subnet string) egress.Uplink {
	u, exists := t.uplinks.Get(r, egress.UplinkKey{Router: router, Subnet: subnet})
	switch {
	case exists && u.IsRefused():
		u.Message = "its router has no way to the Subnet " + subnet + ": " + u.Message
	case exists:
	case gateway != "":
		u.Refusal = status.Refuse(objects.ReasonGatewayNotFound, "no VpcNatGateway %s is on the Subnet %s", gateway, subnet)
	default:
		u.Refusal = status.Refuse(objects.ReasonGatewayNotFound,
			"the Vpc %s has no port on the Subnet %s: it needs enableExternal", router, subnet)
	}
	return u
}

// stateOf returns an address with the types of its rules. It is refused also if it has kept something other than it now asks for.
func (t *Translations) stateOf(r *derive.Run, key objects.Key) (a publicAddress, rules []string) {
	for _, as := range translationTypes {
		if t.users.Count(r, addressUse{key, as}) > 0 {
			rules = append(rules, string(as))
		}
	}
	asked, isValid := t.asked.Get(r, key)
	if !isValid {
		return publicAddress{Refusal: status.Refuse(objects.ReasonInvalid, "it has no address")}, rules
	}
	a = t.addresses.Must(r, key)
	a.Refusal = address.Assignment{Port: a.Port, Refusal: a.Refusal}.CheckEdit(asked.Request)
	return a, rules
}

func (t *Translations) declareAddressStatus() {
	t.ovnEips.DeclareStatus(t.Statuses, func(r *derive.Run, p *status.Report[objects.OvnEipSpec, objects.OvnEipResult]) {
		a, rules := t.stateOf(r, p.Key)
		p.State, p.InUse = a.Refusal, new(len(rules) > 0)
		p.Result = objects.OvnEipResult{Ready: !a.IsRefused(), Type: a.use, Rules: strings.Join(rules, ",")}
		p.Result.V4, p.Result.V6 = objects.ByFamily(a.IPs())
		if !a.MAC.IsZero() {
			p.Result.MAC = a.MAC.String()
		}
	})
	t.iptablesIPs.DeclareStatus(t.Statuses, func(r *derive.Run, p *status.Report[objects.IptablesEIPSpec, objects.IptablesEIPResult]) {
		a, rules := t.stateOf(r, p.Key)
		p.State, p.InUse = a.Refusal, new(len(rules) > 0)
		p.Result = objects.IptablesEIPResult{Ready: !a.IsRefused(), IPs: objects.JoinAddrs(a.IPs()), Rules: strings.Join(rules, ",")}
		if p.InForce != nil && !a.IsRefused() {
			p.State = t.limitAddress(r, a, p.InForce.Policy)
			p.Result.Policy = p.InForce.Policy
		}
	})
}
