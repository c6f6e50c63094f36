// Package overview is what `kiln status --cluster` shows: a line for each host, whether it answers or not.
package overview

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/health"
)

// State is how a host is.
type State string

// The states. The last three say nothing of the host's health.
const (
	Ready    State = "ready"
	NotReady State = "not ready"
	Silent   State = "silent"
	// Unasked is a host that could not be asked, or whose answer does not tell.
	Unasked State = "not asked"
	// Foreign is a host that runs ovn-controller, or a Node of the hybrid overlay.
	Foreign   State = "not kiln"
	NoChassis State = "no chassis"
)

// A Host is one kiln process, or what is known in its place.
type Host struct {
	Name    string `json:"name"`
	Chassis string `json:"chassis,omitempty"`
	State   State  `json:"state"`
	// Detail says why it is not ready, or why no more is known.
	Detail string   `json:"detail,omitempty"`
	Roles  []string `json:"roles,omitempty"`
	// Active has the roles in which it is the one that writes.
	Active []string `json:"active,omitempty"`
	Zone   bool     `json:"zone,omitempty"`
	// Reported means that it was not asked, and the line is what it last reported.
	Reported bool `json:"reported,omitempty"`
	// Raft is its state among the Members, which a zone does not have.
	Raft           string    `json:"raft,omitempty"`
	Members        []string  `json:"members,omitempty"`
	Version        string    `json:"version,omitempty"`
	CertificateEnd time.Time `json:"certificateEnd,omitzero"`
	LastBackup     time.Time `json:"lastBackup,omitzero"`
	Faults         int       `json:"faults"`
	Notices        int       `json:"notices"`
	// Problems has the first few of each.
	Problems []health.Problem `json:"problems,omitempty"`
}

// MostProblems bounds those of each severity that a Host has.
const MostProblems = 5

// IsCentral reports whether the host has a role that serves the others.
func (h Host) IsCentral() bool {
	isShared := func(role string) bool { return role == "manager" || role != "node" && !h.Zone }
	return slices.ContainsFunc(h.Roles, isShared)
}

// trouble returns why the host fails a check, or nothing.
func (h Host) trouble(now time.Time) string {
	switch {
	case h.State == Silent || h.State == NotReady:
		return "that are " + string(h.State)
	case h.Faults > 0:
		return "with faults"
	case !h.CertificateEnd.IsZero() && h.CertificateEnd.Before(now):
		return "with a certificate that has ended"
	}
	return ""
}

// clipped bounds what a host says of itself, as it may not have.
func (h Host) clipped() Host {
	const longestName, longestText, mostNames = 253, 400, 16
	for _, text := range []*string{&h.Name, &h.Chassis, &h.Raft, &h.Version} {
		*text = health.Clip(*text, longestName)
	}
	h.Detail = health.Clip(h.Detail, longestText)
	for _, list := range []*[]string{&h.Roles, &h.Active, &h.Members} {
		*list = slices.Clone((*list)[:min(len(*list), mostNames)])
		for i, name := range *list {
			(*list)[i] = health.Clip(name, longestName)
		}
	}
	h.Problems = slices.Clone(h.Problems[:min(len(h.Problems), 2*MostProblems)])
	for i, p := range h.Problems {
		h.Problems[i].Subject = health.Clip(p.Subject, longestText)
		h.Problems[i].Message = health.Clip(p.Message, longestText)
	}
	if !slices.Contains([]State{Ready, NotReady, Silent, Unasked, Foreign, NoChassis}, h.State) {
		h.State = NotReady
	}
	return h
}

// Cluster is all hosts.
type Cluster struct {
	Hosts []Host `json:"hosts"`
	// Faults are those of no one host.
	Faults []string `json:"faults,omitempty"`
	// Unchecked says what could not be found out, though nothing may be wrong.
	Unchecked []string `json:"unchecked,omitempty"`
}

// Add takes a host once, however often it is heard. Two processes of one name differ in their roles.
func (c *Cluster) Add(h Host) {
	h = h.clipped()
	isKnown := slices.ContainsFunc(c.Hosts, func(other Host) bool {
		return other.Name == h.Name && other.Chassis == h.Chassis && slices.Equal(other.Roles, h.Roles)
	})
	if !isKnown {
		c.Hosts = append(c.Hosts, h)
	}
}

// HasActive reports whether some host is the writer of a role for the whole cluster.
func (c *Cluster) HasActive(role string) bool {
	return slices.ContainsFunc(c.Hosts, func(h Host) bool { return h.IsCentral() && slices.Contains(h.Active, role) })
}

// UnheardMembers returns the Raft members that some host names, and that are not among the hosts as such.
func (c *Cluster) UnheardMembers() (names []string) {
	heard := map[string]bool{}
	for _, h := range c.Hosts {
		names = append(names, h.Members...)
		heard[h.Name] = heard[h.Name] || h.Raft != ""
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return heard[name] })
}

// AddUnheardMembers gives each of those a line, or marks the line that it has as a chassis.
func (c *Cluster) AddUnheardMembers(state State, detail string) {
	for _, name := range c.UnheardMembers() {
		at := slices.IndexFunc(c.Hosts, func(h Host) bool { return h.Name == name && h.State == state })
		if at >= 0 {
			c.Hosts[at].Roles = slices.Insert(c.Hosts[at].Roles, 0, "db")
		} else {
			c.Add(Host{Name: name, State: state, Detail: detail, Roles: []string{"db"}})
		}
	}
}

// AddNodes adds the hosts that are known only from their Node.
func (c *Cluster) AddNodes(nodes []Host) {
	names, chassisNames := map[string]bool{}, map[string]bool{}
	for _, h := range c.Hosts {
		names[h.Name] = names[h.Name] || slices.Contains(h.Roles, "node") || h.Chassis != ""
		chassisNames[h.Chassis] = h.Chassis != ""
	}
	for _, n := range nodes {
		if !names[n.Name] && !chassisNames[n.Chassis] {
			c.Add(n)
		}
	}
}

// Sort puts the central hosts first, and each kind in order of name.
func (c *Cluster) Sort() {
	rank := func(h Host) int {
		if h.IsCentral() {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(c.Hosts, func(a, b Host) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a.Name, b.Name)) })
}

// Verdict returns why the cluster fails a check, or nil.
func (c *Cluster) Verdict(now time.Time) error {
	var troubles []string
	hosts := map[string][]string{}
	for _, h := range c.Hosts {
		trouble := h.trouble(now)
		if trouble != "" && hosts[trouble] == nil {
			troubles = append(troubles, trouble)
		}
		hosts[trouble] = append(hosts[trouble], h.Name)
	}
	var failures error
	for _, trouble := range troubles {
		failures = errors.Join(failures, fmt.Errorf("hosts %s: %s", trouble, chassis.Some(hosts[trouble])))
	}
	for _, fault := range c.Faults {
		failures = errors.Join(failures, errors.New(fault))
	}
	return failures
}
