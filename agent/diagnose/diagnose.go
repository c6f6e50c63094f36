// Package diagnose turns what the tiers say of themselves into causes and
// remedies. A finding that only follows from another is left out.
package diagnose

import (
	"cmp"
	"slices"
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
	// Warning means that the network as a whole still works.
	Warning bool `json:"warning,omitempty"`
	// Peer names another chassis or member, whose own fault would explain this.
	Peer string `json:"peer,omitempty"`
}

// Report is the findings of one host, or of all.
type Report struct {
	// Chassis is empty on a host without the role node.
	Chassis  string    `json:"chassis,omitempty"`
	Findings []Finding `json:"findings"`
	// Checked says what was looked at, and Unchecked what could not be, and why.
	Checked   []string `json:"checked"`
	Unchecked []string `json:"unchecked,omitempty"`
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

// Tidy removes what several hosts have found alike, and puts faults before warnings.
func (r *Report) Tidy() {
	seen := map[Finding]bool{}
	r.Findings = slices.DeleteFunc(append([]Finding{}, r.Findings...), func(f Finding) bool {
		isRepeat := seen[f]
		seen[f] = true
		return isRepeat
	})
	rank := map[bool]int{true: 1}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return cmp.Compare(rank[a.Warning], rank[b.Warning]) })
}
