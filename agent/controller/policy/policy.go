// Package policy turns policies, firewalls, Subnet ACLs, QoS and multicast into ACLs and QoS rules.
package policy

import (
	"kiln/agent/controller/address"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/hybrid"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/podset"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// Declare writes the ACLs and QoS rules, and the status of their objects.
func Declare(engine *derive.Engine, site site.Site, hasRuntime bool, policyObjects *derive.Table[objects.Key, objects.PolicyObject],
	parsedPolicies *derive.Table[objects.Key, objects.Policy], frozenKinds *derive.Input[objects.Kind, struct{}], north *owned.Northbound,
	subnets *network.Subnets, ports *address.Ports, nodeHosts *hosts.Hosts, statuses *status.Writer,
	hybridNodes *derive.Index[rows.Only, string, hybrid.Node], policyRequests *Requests, sets *podset.Sets, names *podset.Names,
	passingGroups *derive.Table[objects.Direction, struct{}],
) {
	matches := newRuleMatches(north, policyRequests, sets)
	declareSubnetACLs(north.Switches, subnets)
	declarePolicyACLs(engine, hasRuntime, policyObjects, parsedPolicies, frozenKinds, statuses, policyRequests, matches, passingGroups,
		ports.Members)
	declareHostACLs(site, north.Groups, ports.Members, nodeHosts)
	declareFirewallACLs(engine, north.Groups, subnets.InVpc, statuses, hybridNodes, policyRequests, sets, names, matches)
	declareQoSMarks(north.Switches, subnets.Layouts, ports, statuses, policyRequests, sets)
	declareMulticast(engine, north.Switches, north.Routers, north.Groups, subnets, ports, policyRequests, sets)
}
