package agent

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"kiln/agent/enforcement"
	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/overview"
	"kiln/config"
)

// summaryPrefix marks a request that a zone answers with its summary. An older kiln gives its diagnosis, which is cheaper than an audit.
const summaryPrefix = diagnosisPrefix + "summary-"

// SummaryPatience is how long a host has to answer, and SilenceDetail what is said of one that does not.
const (
	SummaryPatience = 4 * time.Second
	SilenceDetail   = "it does not answer, so kiln there is stopped, hangs or is cut off"
)

// Summary is the host's line in `kiln status --cluster`. Its size is bounded.
func (s Status) Summary() overview.Host {
	h := overview.Host{Name: s.Name, State: overview.Ready, Version: s.Version, Zone: s.Zone, CertificateEnd: s.CertificateEnd}
	if !s.Ready {
		h.State = overview.NotReady
		h.Detail = s.Obstacle()
	}
	problems := slices.Clone(s.Problems)
	for _, role := range s.Roles {
		h.Roles = append(h.Roles, role.Role)
		if role.IsActive() {
			h.Active = append(h.Active, role.Role)
		}
		problems = append(problems, role.Problems...)
	}
	faults := health.OfSeverity(problems, health.Fault)
	notices := health.OfSeverity(problems, health.Notice)
	h.Faults = len(faults)
	h.Notices = len(notices)
	h.Problems = slices.Concat(health.Sample(faults, overview.MostProblems), health.Sample(notices, overview.MostProblems))
	if s.Chassis != nil {
		h.Chassis = s.Chassis.Name
	}
	if s.Raft != nil && !s.Zone {
		h.Raft = s.Raft.State
		h.Members = slices.Sorted(maps.Keys(s.Raft.Members))
	}
	if s.Backups != nil && s.Backups.Newest != nil {
		h.LastBackup = s.Backups.Newest.Time
	}
	return h
}

// A Roster is the hosts as the objects know them.
type Roster struct {
	// Zones have answered, or are known by the report that they keep on their Node.
	Zones []overview.Host `json:"zones"`
	// Nodes are the others, each as it is if no chassis stands for it.
	Nodes     []overview.Host `json:"nodes"`
	Unchecked []string        `json:"unchecked"`
	// Refusal says why the zones cannot be asked.
	Refusal string `json:"refusal,omitempty"`
	// HasHolders means that the cluster issues the certificates, and so has a record of them.
	HasHolders bool `json:"hasHolders,omitempty"`
}

func (a *agent) roster(ctx context.Context, asksAll bool) Roster {
	roster := Roster{Unchecked: []string{"the Nodes, as this kiln has no role that reaches the objects"}}
	if store := a.store(); store != nil {
		roster = ReadRoster(ctx, store, asksAll)
	}
	roster.HasHolders = a.keeper != nil && a.keeper.Renewal() != 0
	return roster
}

// ReadRoster asks the zones, if there are any. Every zone hears each answer, so it asks
// only so many at a time, those in trouble first, and without asksAll no more than that.
func ReadRoster(ctx context.Context, store objects.Store, asksAll bool) (roster Roster) {
	view := store.View()
	if !view.Current {
		return Roster{Unchecked: []string{"the Nodes, as their store is out of reach: " + view.Reason}}
	}
	var zones []*objects.Node
	for _, n := range objects.ListOf[*objects.Node](view, objects.KindNode) {
		h := overview.Host{Name: n.Name, Chassis: n.Annotations[objects.AnnotationChassis]}
		switch {
		case n.Status.Zone.ID != 0 && h.Chassis != "":
			zones = append(zones, n)
			continue
		case len(n.Status.HybridNetworks) > 0:
			h.State = overview.Foreign
		default:
			h.State = overview.NoChassis
			h.Detail = "its Node has no chassis: kiln has not started there, or chassis-selector leaves it out"
		}
		roster.Nodes = append(roster.Nodes, h)
	}
	troubledFirst(zones)
	unasked := zones
	for batch := range slices.Chunk(zones, mostZonesAsked) {
		answers, err := askZones(ctx, store, batch, summaryPrefix, SummaryPatience)
		if err != nil {
			roster.Refusal = err.Error()
			break
		}
		for _, n := range batch {
			answer, hasAnswered := answers[n.Name]
			roster.Zones = append(roster.Zones, zoneByAnswer(n, answer, hasAnswered))
		}
		unasked = unasked[len(batch):]
		if !asksAll {
			break
		}
	}
	for _, n := range unasked {
		roster.Zones = append(roster.Zones, zoneByReport(n))
	}
	if len(unasked) > 0 && roster.Refusal == "" {
		const format = "whether %d zones answer now. Their lines are what they last reported; --all asks each"
		roster.Unchecked = append(roster.Unchecked, fmt.Sprintf(format, len(unasked)))
	}
	return roster
}

func zoneByAnswer(n *objects.Node, answer audit, hasAnswered bool) overview.Host {
	h := zoneByReport(n)
	switch {
	case !hasAnswered:
		h = overview.Host{
			Name: h.Name, Chassis: h.Chassis, Zone: true, Roles: h.Roles, Version: h.Version, State: overview.Silent, Detail: SilenceDetail,
		}
	case answer.Summary == nil:
		h.Version = "older"
	default:
		h = *answer.Summary
		h.Name = n.Name
		h.Zone = true
	}
	return h
}

func zoneByReport(n *objects.Node) overview.Host {
	h := ByLastWord(n.Name, enforcement.LastWordOnNode(n))
	h.Chassis = n.Annotations[objects.AnnotationChassis]
	h.Zone = true
	return h
}

// ByLastWord is the line of a chassis that is not asked.
func ByLastWord(name string, word enforcement.LastWord) overview.Host {
	h := overview.Host{Name: name, State: overview.Ready, Roles: word.Roles, Version: word.Version, Reported: word.Exists}
	if len(h.Roles) == 0 {
		h.Roles = []string{string(config.RoleNode)}
	}
	switch {
	case word.IsSilent:
		h.State = overview.Silent
		h.Detail = SilenceDetail
		return h
	case !word.Exists:
		h.State = overview.Unasked
	case word.Obstacle != "":
		h.State = overview.NotReady
		h.Detail = word.Obstacle
	}
	h.Faults = len(word.Faults)
	if word.HasOwnFaults {
		h.Faults++
	}
	if h.Faults > 0 {
		h.Problems = []health.Problem{
			{Subject: "its report", Message: "it has faults, which `kiln status` there names", Severity: health.Fault},
		}
	}
	return h
}
