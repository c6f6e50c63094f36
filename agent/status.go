package agent

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kiln/agent/backup"
	"kiln/agent/health"
	"kiln/agent/node"
	"kiln/config"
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
	// Problems are those of the process, such as a reload that failed.
	Problems []health.Problem `json:"problems,omitempty"`
	// Zone means that the roles serve this host alone.
	Zone bool `json:"zone,omitempty"`
	// CertificateEnd is zero without a certificate.
	CertificateEnd time.Time `json:"certificateEnd,omitzero"`
	// Backups is nil unless they are scheduled.
	Backups *backup.Status `json:"backups,omitempty"`
}

// Obstacle returns the first reason why the host is not ready, or nothing.
func (s Status) Obstacle() string {
	for _, role := range s.Roles {
		if !role.Ready {
			return role.Role + " is not ready: " + role.Obstacle()
		}
	}
	return ""
}

// Faults counts those of the process and of its roles.
func (s Status) Faults() int {
	count := len(health.OfSeverity(s.Problems, health.Fault))
	for _, role := range s.Roles {
		count += len(health.OfSeverity(role.Problems, health.Fault))
	}
	return count
}

func (a *agent) status() Status {
	s := Status{Name: a.Name, Version: Version(), Ready: true, Zone: a.Zone}
	for _, role := range a.roles {
		report := role.Readiness()
		s.Roles = append(s.Roles, report)
		s.Ready = s.Ready && report.Ready
	}
	if a.db != nil {
		s.Raft = new(a.db.Member.Status())
	}
	s.Problems = a.certificateProblems()
	if a.Companion.Problems != nil {
		s.Problems = slices.Concat(s.Problems, a.Companion.Problems())
	}
	if a.tls != nil {
		s.CertificateEnd = a.tls.Validity().Own
	}
	if a.backups != nil {
		s.Backups = new(a.backups.Status())
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	s.Chassis, s.Problems = a.chassis.Load(), slices.Concat(a.problems, s.Problems)
	return s
}

// ownObstacle leaves out the loss of other hosts, once this one has been ready. A rolling
// update replaces all Pods that are not ready at once, and would do so whenever the central Pod is away.
func (a *agent) ownObstacle() string {
	obstacle := a.podObstacle()
	if obstacle == "" {
		a.wasReady.Store(true)
	}
	if a.wasReady.Load() && a.node != nil && a.node.health.Report().Holds(node.BridgeConnected) {
		return ""
	}
	return obstacle
}

// Endpoints is how the process reaches the databases and Open vSwitch, by the names of the settings, so that commands can do the same.
type Endpoints map[string]string

func (a *agent) endpoints() Endpoints {
	path := func(name string) string {
		if whole, err := filepath.Abs(name); name != "" && err == nil {
			return whole
		}
		return name
	}
	s := a.settings()
	e := Endpoints{
		"nb": strings.Join(a.NB, ","), "kubeconfig": a.Kubeconfig,
		"sb": strings.Join(a.withCentralHosts(a.SB), ","), "objects": strings.Join(a.withCentralHosts(a.Objects), ","),
		"tls-cert": path(s.TLSCert), "tls-key": path(s.TLSKey), "tls-ca": path(s.TLSCA), "ovs-run-dir": path(a.OVSRunDir),
	}
	if a.db != nil {
		e["backup-dir"] = path(config.BackupDir(a.Backup.Dir, a.DataDir))
		e["nb"], e["sb"] = cmp.Or(e["nb"], "unix:"+path(a.RunDir)+"/ovnnb_db.sock"),
			cmp.Or(e["sb"], "unix:"+path(a.RunDir)+"/ovnsb_db.sock")
	} else if a.node != nil {
		e["sb"] = cmp.Or(e["sb"], a.node.ovs.Host().ExternalIDs["ovn-remote"])
	}
	return e
}
