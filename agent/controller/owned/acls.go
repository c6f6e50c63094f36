package owned

import (
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// The priorities of the tier that Subnets and NetworkPolicies share are Kube-OVN's.
const (
	PrivateDrop  = 1000
	PrivateAllow = 1001
	WithinSubnet = 1900
	// GuessedBelow lowers the next two for a policy whose network is not known.
	GuessedBelow  = 2
	IsolationDrop = 2000
	PolicyAllow   = 2001
	// MulticastAllow lets a namespace's own streams past its NetworkPolicies, which cannot name them.
	MulticastAllow = 2002
	GroupDrop      = 2003
	GroupMembers   = 2004
	GroupUpkeep    = 2005
	HostAllow      = 3000
	// GroupRulesBelow, less the priority of a security group's rule, is that of its ACL.
	GroupRulesBelow = 18484
)

// The groups of tier 1 have the same priorities, raised to the top of the baseline policies' tier.
const (
	TopPriority          = 32767
	SecondGroupTierRaise = TopPriority + 1 - GroupRulesBelow
)

var ACLActions = map[objects.Verdict]string{
	objects.Allow: nb.ACLActionAllowRelated, objects.Deny: nb.ACLActionDrop, objects.Pass: nb.ACLActionPass,
}

var ACLDirections = map[objects.Direction]string{objects.Ingress: nb.ACLDirectionToLport, objects.Egress: nb.ACLDirectionFromLport}

type ACL struct {
	Direction, Action string
	Tier              objects.Tier
	Priority          int64
	Match             lflow.Match
	// AfterBalancing judges a connection to a Service by its backend.
	AfterBalancing bool
	// Severity, unless it is empty, has packets logged under the name.
	Severity, LogName string
	// Meter, unless it is empty, limits the log.
	Meter string
	// Rule says in words which part of its object the ACL stands for.
	Rule string
}

// The priorities of the guard tier.
const (
	GuardClosed = 32767
	GuardExempt = 32766
	GuardFirst  = 32000
	// These are for the addresses of load balancers.
	GuardSourceRanges = 2
	GuardOtherSources = 1
)

func (s *Switches) wantACL(r *derive.Run, owner objects.Key, a ACL) ovsdb.UUID {
	const longestName = 63
	t, options := nb.ACLTable, map[string]string{}
	if a.AfterBalancing {
		options["apply-after-lb"] = "true"
	}
	if a.Severity == "" {
		a.LogName = ""
	}
	columns := []ovsdb.Field{
		t.Direction.Is(a.Direction), t.Action.Is(a.Action), t.Tier.Is(int64(a.Tier)),
		t.Priority.Is(a.Priority), t.Match.Is(a.Match.String()),
		t.Options.Is(options), t.Log.Is(a.Severity != ""), t.Severity.IsOrUnset(a.Severity),
		t.Name.IsOrUnset(string([]rune(a.LogName)[:min(longestName, len([]rune(a.LogName)))])),
	}
	// The columns are the row's identity, so one without a meter must not name that.
	if a.Meter != "" {
		columns = append(columns, t.Meter.Is(a.Meter))
	}
	return s.acls.wantFor(r, owner, a.Rule, columns...)
}

func (s *Switches) AddACL(r *derive.Run, subnet string, owner objects.Key, a ACL) {
	s.aclsOf.Add(r, s.rows.Ref(r, subnet), s.wantACL(r, owner, a))
}
