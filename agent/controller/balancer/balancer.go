// Package balancer makes the load balancers of SwitchLBRules and RouterLBRules, and has their backends probed.
// Services share its probes, and its addresses.
package balancer

import (
	"net/netip"

	"kiln/agent/controller/address"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/match"
	"kiln/agent/controller/nat"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/podset"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
)

// A rule is one of either kind.
type rule struct {
	status.Seniority
	objects.Balancing
	// vpc and subnet are those that it names, if any.
	vpc, subnet string
	isProbed    bool
	// hasMoved means that its namespace has just been edited.
	hasMoved bool
	held     objects.BalancerResult
}

// Rules is those of both kinds.
type Rules struct {
	onSwitches status.Kind[objects.SwitchLBSpec, objects.BalancerResult]
	onRouters  status.Kind[objects.RouterLBSpec, objects.BalancerResult]
	all        *derive.Table[objects.Key, rule]
	// probed finds the Subnets with probes, and suspects holds the Nodes that are watched for their backends' sake.
	probed   *derive.Index[rows.Only, string, struct{}]
	suspects *derive.Table[string, struct{}]
	queries  *derive.Table[objects.Key, match.Query]
	// grants has those of the Services that share the sources of probes, or the addresses of Vips.
	grants    *derive.Table[objects.Key, admit.Grant]
	allGrants *derive.Table[objects.Key, admit.Grant]

	engine *derive.Engine
	site   site.Site
}

// AskForPorts reads the rules. It comes before addresses are given out.
func AskForPorts(engine *derive.Engine, f *feed.Feed, site site.Site, ports *endpoint.Requests, records admit.Records) *Rules {
	rs := &Rules{engine: engine, site: site, grants: records.Annotated, allGrants: records.Grants}
	rs.onSwitches = status.Read[objects.SwitchLBSpec, objects.BalancerResult](f, objects.KindSwitchLBRule)
	rs.onRouters = status.Read[objects.RouterLBSpec, objects.BalancerResult](f, objects.KindRouterLBRule)
	all := derive.NewCollector[objects.Key, rule](engine, "balancer")
	derive.Each(rs.onSwitches.Specs, "SwitchLBRule", func(r *derive.Run, key objects.Key, a status.Accepted[objects.SwitchLBSpec]) {
		o := rs.onSwitches.Objects.Must(r, key)
		all.Emit(r, key, rule{
			hasMoved:  o.Status.InForce != nil && o.Status.InForce.Namespace != a.Spec.Namespace,
			Seniority: a.Seniority, Balancing: a.Spec.Balancing, isProbed: isProbed(r, o.Meta), held: o.Status.Result,
			vpc: o.Annotations[objects.AnnotationVpc], subnet: o.Annotations[objects.AnnotationSubnet],
		})
	})
	derive.Each(rs.onRouters.Specs, "RouterLBRule", func(r *derive.Run, key objects.Key, a status.Accepted[objects.RouterLBSpec]) {
		o := rs.onRouters.Objects.Must(r, key)
		all.Emit(r, key, rule{
			Seniority: a.Seniority, Balancing: a.Spec.Balancing, isProbed: isProbed(r, o.Meta), held: o.Status.Result, vpc: a.Spec.Vpc,
		})
	})
	rs.all = derive.Unique(all)
	rs.all.Describe(objects.Key.String)
	rs.askForSources(ports)
	return rs
}

func isProbed(r *derive.Run, meta objects.Meta) bool {
	wish := meta.Annotations[objects.AnnotationHealthCheck]
	if wish != "" && wish != "true" && wish != "false" {
		r.Notice("%s is taken for true: %.40q is neither that nor false", objects.AnnotationHealthCheck, wish)
	}
	return wish != "false"
}

// AskForPods comes before the sets of Pods are made.
func (rs *Rules) AskForPods(pods *podset.Requests) {
	rs.queries = derive.Map(rs.all, "balancer's selector", func(r *derive.Run, _ objects.Key, u rule) (match.Query, bool) {
		if len(u.Endpoints) > 0 || rs.site.IsSplit() {
			return match.Query{}, false
		}
		return pods.AskInNamespace(r, u.PodsNamespace(), u.Pods()), true
	})
}

// Network is the part of the other features' results that this one reads.
type Network struct {
	Rows        *owned.Balancers
	Subnets     *network.Subnets
	Addresses   *address.Addresses
	Found       match.Answers[objects.Key]
	Statuses    *status.Writer
	Liveness    *hosts.Liveness
	Services    *derive.Table[objects.Key, *objects.Service]
	ServiceCIDR []netip.Prefix
}

// Backends is the rules with their backends. They wait for their addresses.
type Backends struct {
	*Rules
	Network
	// OnRouters holds the rules that want a public address.
	OnRouters *derive.Table[objects.Key, nat.Balancer]
	// Holders has the rule or the Service that has each slot, from Declare on.
	Holders *derive.Table[Slot, objects.Key]
	pools   *derive.Table[objects.Key, pool]
}

// Declare writes the load balancers and the rules' status. It adds to the public addresses those that rules have in the default Vpc.
func (b *Backends) Declare(public nat.Public) *derive.Table[netip.Addr, struct{}] {
	frontends := b.declareFrontends(public.Addresses)
	declareRules(b, b.onSwitches, frontends)
	declareRules(b, b.onRouters, public.Frontends)
	taken := derive.NewSet[netip.Addr](b.engine, "operator's address")
	derive.Each(public.Addresses, "public address", func(r *derive.Run, ip netip.Addr, _ struct{}) { taken.Add(r, ip) })
	derive.Each(frontends, "address in the default Vpc", func(r *derive.Run, key objects.Key, f nat.Frontend) {
		for _, ip := range f.IPs {
			if b.pools.Must(r, key).vpc == objects.DefaultVpc {
				taken.Add(r, ip)
			}
		}
	})
	return derive.Distinct(taken)
}
