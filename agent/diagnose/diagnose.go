// Package diagnose turns what the tiers say of themselves into causes and
// remedies. A finding that only follows from another is left out.
package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"kiln/config"
)

// Check is what a finding is about. Programs can rely on the names.
type Check string

// The checks.
const (
	Certificate   Check = "certificate"
	Quorum        Check = "quorum"
	Member        Check = "member"
	OpenVSwitch   Check = "open-vswitch"
	Northd        Check = "northd"
	Readiness     Check = "readiness"
	Lag           Check = "lag"
	Underlay      Check = "underlay"
	Tunnel        Check = "tunnel"
	MTU           Check = "mtu"
	BridgeMapping Check = "bridge-mapping"
	Gateway       Check = "gateway"
	FullSubnet    Check = "subnet"
	Target        Check = "probe"
	Pinger        Check = "pinger"
	Setting       Check = "setting"
	Zone          Check = "zone"
)

// Finding is one thing that is wrong.
type Finding struct {
	Check Check `json:"check"`
	// Where names a host, a chassis or an object.
	Where  string `json:"where"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
	// Warning means that it affects no packet and no change, as a notice does not.
	Warning bool `json:"warning,omitempty"`
	// Peer names another chassis or member, whose own fault would explain this.
	Peer string `json:"peer,omitempty"`
	// Chassis is the name of the host's, where that is not Where.
	Chassis string `json:"chassis,omitempty"`
	// Role is the one that is not ready, and Hosts are those that have found a problem.
	Role  config.Role `json:"role,omitempty"`
	Hosts []string    `json:"hosts,omitempty"`
}

// Role is one that has been heard.
type Role struct {
	Host   string      `json:"host"`
	Name   config.Role `json:"name"`
	Active bool        `json:"active,omitempty"`
}

// Report is the findings of one host, or of all.
type Report struct {
	// Chassis is empty on a host without the role node.
	Chassis  string    `json:"chassis,omitempty"`
	Findings []Finding `json:"findings"`
	// Checked says what was looked at, and Unchecked what could not be, and why.
	Checked   []string `json:"checked"`
	Unchecked []string `json:"unchecked,omitempty"`

	// Roles are those whose problems the report has. The rest tells which others there must be.
	Roles      []Role   `json:"roles,omitempty"`
	Members    []string `json:"members,omitempty"`
	HasObjects bool     `json:"hasObjects,omitempty"`
	HasZones   bool     `json:"hasZones,omitempty"`
	// Pingers counts those that have answered.
	Pingers int `json:"pingers,omitempty"`
	// IsZone means that the Southbound is the host's alone.
	IsZone bool `json:"isZone,omitempty"`
}

// Include adds the findings of another process.
func (r *Report) Include(other Report) {
	r.Findings = append(r.Findings, other.Findings...)
	r.Unchecked = append(r.Unchecked, other.Unchecked...)
	r.Pingers += other.Pingers
	r.takeRoles(other)
}

func (r *Report) takeRoles(other Report) {
	r.Roles = slices.Concat(r.Roles, other.Roles)
	r.Members = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Members, other.Members))))
	r.HasObjects = r.HasObjects || other.HasObjects
}

func (r *Report) add(f Finding) { r.Findings = append(r.Findings, f) }

// Has reports whether one of the checks has failed.
func (r *Report) Has(checks ...Check) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return !f.Warning && slices.Contains(checks, f.Check) })
}

// Faults counts the findings that are more than warnings.
func (r *Report) Faults() (n int) {
	for _, f := range r.Findings {
		if !f.Warning {
			n++
		}
	}
	return n
}

// Tidy joins what several hosts have found alike, leaves out the echoes, and puts faults before warnings.
func (r *Report) Tidy() {
	type likeness struct {
		check        Check
		where, cause string
		isWarning    bool
	}
	broken, places, kept := r.broken(), map[likeness]int{}, []Finding{}
	for _, f := range r.Findings {
		// Small packets pass where the MTU is at fault, which a host that is down would not explain.
		if f.Peer != "" && broken[f.Peer] && f.Check != MTU {
			continue
		}
		like := likeness{check: f.Check, where: f.Where, cause: f.Cause, isWarning: f.Warning}
		at, isRepeat := places[like]
		if isRepeat {
			kept[at].Hosts = append(kept[at].Hosts, f.Hosts...)
			continue
		}
		f.Hosts = slices.Clone(f.Hosts)
		places[like] = len(kept)
		kept = append(kept, f)
	}
	for i := range kept {
		kept[i].Hosts = slices.Compact(slices.Sorted(slices.Values(kept[i].Hosts)))
	}
	rank := map[bool]int{true: 1}
	slices.SortStableFunc(kept, func(a, b Finding) int { return cmp.Compare(rank[a.Warning], rank[b.Warning]) })
	r.Findings = kept
	r.Roles = slices.Compact(slices.SortedFunc(slices.Values(r.Roles), func(a, b Role) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Name, b.Name))
	}))
}

// broken returns the hosts that have a fault which keeps them from forwarding or from following changes.
func (r *Report) broken() map[string]bool {
	hosts := map[string]bool{}
	for _, f := range r.Findings {
		if f.stopsNode() {
			hosts[f.Where] = true
			if f.Chassis != "" {
				hosts[f.Chassis] = true
			}
		}
	}
	return hosts
}

func (f Finding) stopsNode() bool {
	isOfNode := f.Check == Readiness && cmp.Or(f.Role, config.RoleNode) == config.RoleNode
	return !f.Warning && (isOfNode || f.Check == OpenVSwitch || f.Check == Certificate || f.Check == Lag)
}

// Shorten keeps at most limit findings, faults first, and says so.
func (r *Report) Shorten(limit int, host string) {
	r.Tidy()
	if len(r.Findings) <= limit {
		return
	}
	rest := Finding{
		Check: Setting, Where: host, Cause: fmt.Sprintf("%d more findings are not listed here", len(r.Findings)-limit),
		Remedy: "run `kiln diagnose` there", Warning: r.Faults() <= limit,
	}
	r.Findings = append(r.Findings[:limit], rest)
}
