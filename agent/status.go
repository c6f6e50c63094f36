package agent

import (
	"runtime/debug"

	"kiln/agent/health"
	"kiln/agent/node"
	"kiln/raft"
)

// Status is what `kiln status` shows.
type Status struct {
	Name    string          `json:"name"`
	Version string          `json:"version"`
	Ready   bool            `json:"ready"`
	Roles   []health.Report `json:"roles"`
	// Raft needs the role db, and Chassis the role node.
	Raft    *raft.Status  `json:"raft,omitempty"`
	Chassis *node.Chassis `json:"chassis,omitempty"`
}

func (a *agent) status() Status {
	s := Status{Name: a.Name, Version: Version(), Ready: true}
	for _, role := range a.roles {
		report := role.Report()
		s.Roles, s.Ready = append(s.Roles, report), s.Ready && report.Ready
	}
	if a.db != nil {
		s.Raft = new(a.db.Member.Status())
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	s.Chassis = a.chassis
	return s
}

// Version returns the version that Go stamped into the program: a tag, or else
// a time and a commit.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "v0.0.0-unknown"
}
