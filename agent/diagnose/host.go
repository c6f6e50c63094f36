package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"kiln/agent/health"
	"kiln/agent/node"
	"kiln/agent/node/probe"
	"kiln/agent/objects"
	"kiln/agent/pinger"
	"kiln/config"
	"kiln/datapath/host"
	"kiln/ovsdb/trust"
	"kiln/raft"
)

// Host is what one process sees. A part that it has no role for is zero.
type Host struct {
	Name     string
	Roles    []health.Report
	Problems []health.Problem
	Stuck    error
	// HasObjects means that a controller has made the default Vpc.
	HasObjects, IsZone bool

	Certificates *trust.Validity
	// Renews means that the host's certificate renews itself. Its problems then say what is wrong with that.
	Renews  bool
	Cluster *raft.Survey
	Subnets []*objects.Subnet

	Chassis *node.Chassis
	// Switch is why ovs-vswitchd does not answer. Link has the tunnel endpoint.
	Switch error
	Link   host.Link
	Probes probe.Outcome
	// Pinger is nil if none was asked.
	Pinger *pinger.Report
}

// Examine returns the host's findings.
func (h Host) Examine() Report {
	r := Report{Checked: []string{"the roles of " + h.Name}, HasObjects: h.HasObjects, IsZone: h.IsZone}
	if h.Certificates != nil {
		h.examineCertificates(&r)
	}
	if h.Cluster != nil {
		h.examineCluster(&r)
	}
	if h.Chassis != nil {
		r.Chassis = h.Chassis.Name
	}
	h.examineSwitch(&r)
	h.examineProbes(&r)
	if h.Pinger != nil {
		h.examinePinger(&r)
	}
	h.examineRoles(&r)
	for _, s := range h.Subnets {
		for _, u := range s.Usage() {
			if u.Available == 0 {
				r.add(Finding{
					Check: FullSubnet, Where: s.Key().String(),
					Cause:  fmt.Sprintf("it is full: %.0f %s addresses are in use and none is free, so new Pods wait", u.Used, u.Family),
					Remedy: "widen its cidrBlock, shorten its excludeIps, or delete Pods that hold an address (`kiln get ips`)",
				})
			}
		}
	}
	for i, f := range r.Findings {
		if f.Where == h.Name && r.Chassis != h.Name {
			r.Findings[i].Chassis = r.Chassis
		}
	}
	return r
}

func (h Host) examineCertificates(r *Report) {
	const notice = 14 * 24 * time.Hour
	check := func(where, what string, end time.Time, remedy string) {
		if left := time.Until(end); left < 0 {
			r.add(Finding{
				Check: Certificate, Where: where, Cause: fmt.Sprintf("%s expired at %s, so new connections are refused", what,
					end.UTC().Format(time.RFC3339)), Remedy: remedy,
			})
		} else if left < notice {
			r.add(Finding{
				Check: Certificate, Where: where, Cause: fmt.Sprintf("%s ends at %s", what, end.UTC().Format(time.RFC3339)), Remedy: remedy,
				Warning: true,
			})
		}
	}
	renewal := func(name string) string {
		return fmt.Sprintf("renew it with `kiln pki issue %s` (and --central for a central host), and copy it there; no restart is needed",
			name)
	}
	authority := "make a new authority, add it to tls-ca on every host, and then issue new certificates"
	if h.Renews {
		renewal = func(name string) string {
			return fmt.Sprintf("run `kiln token create --for %s` (and --central for a central host), "+
				"and `kiln join` with that token there; a program gets its files from `kiln pki issue`", name)
		}
		authority = "run `kiln pki rotate`"
	}
	v := h.Certificates
	if !h.Renews || time.Now().After(v.Own) {
		check(v.Name, "its certificate", v.Own, renewal(v.Name))
	}
	check(h.Name, "the authority's certificate", v.Authority, authority)
	for _, name := range slices.Sorted(maps.Keys(v.Refused)) {
		check(name, "its certificate", v.Refused[name], renewal(name))
	}
	unregistered := slices.ContainsFunc(h.Roles, func(role health.Report) bool {
		return role.Holds(node.OpenVSwitchReady) && role.Holds(node.SouthboundConnected) && !role.Holds(node.ChassisRegistered)
	})
	if h.Chassis != nil && h.Chassis.Name != v.Name && unregistered {
		r.add(Finding{
			Check: Certificate, Where: h.Name,
			Cause: fmt.Sprintf("its certificate is for the chassis %q, but Open vSwitch's system-id is %q", v.Name, h.Chassis.Name),
			Remedy: fmt.Sprintf("write %s to /etc/openvswitch/system-id.conf and restart Open vSwitch, "+
				"or issue a certificate for the system-id", v.Name),
		})
	}
}

func (h Host) examineCluster(r *Report) {
	r.Checked = append(r.Checked, fmt.Sprintf("%d members of the Raft cluster", len(h.Cluster.Members)))
	voters, absent, works := 0, []string(nil), false
	for _, m := range h.Cluster.Members {
		if m.Connected && !h.IsZone {
			r.Members = append(r.Members, m.Name)
		}
		works = works || m.Name == h.Cluster.Self && m.Connected
		if m.Voter {
			voters++
			if m.ClusterID != h.Cluster.ClusterID {
				absent = append(absent, m.Name)
			}
		}
	}
	if present := voters - len(absent); voters > 0 && present <= voters/2 {
		r.add(Finding{
			Check: Quorum, Where: h.Name,
			Cause: fmt.Sprintf("there is no quorum: it reaches %d of %d voters, and not %s; nothing can change, but traffic flows",
				present, voters, strings.Join(absent, ", ")),
			Remedy: "start kiln on those hosts, or open their Raft port; if they are gone for good, see `kiln cluster recover`",
		})
		return
	}
	for _, problem := range h.Cluster.Problems {
		name, cause, _ := strings.Cut(problem, ": ")
		r.add(Finding{
			Check: Member, Where: name, Cause: "as a member of the Raft cluster, " + cause, Remedy: "see `kiln cluster status`",
			Warning: works && !slices.Contains(absent, name),
		})
	}
}

func (h Host) examineSwitch(r *Report) {
	const remedy = "start or restart Open vSwitch (`systemctl restart openvswitch-switch`); kiln then puts the flows back"
	for _, role := range h.Roles {
		if len(role.Conditions) > 0 && role.Conditions[0].Name == node.OpenVSwitchReady && !role.Conditions[0].OK {
			r.add(Finding{
				Check: OpenVSwitch, Where: h.Name, Cause: role.Conditions[0].Message,
				Remedy: "start Open vSwitch, and check ovs-run-dir and sb",
			})
			return
		}
	}
	if h.Switch != nil {
		r.add(Finding{
			Check: OpenVSwitch, Where: h.Name,
			Cause: fmt.Sprintf("ovs-vswitchd is stopped or hangs, so new connections are not forwarded (%v)", h.Switch), Remedy: remedy,
		})
	}
}

func (h Host) examineProbes(r *Report) {
	o := h.Probes
	for _, p := range o.Peers {
		f := Finding{Where: h.Name, Peer: p.Name}
		switch {
		case o.Lost(probe.Overlay, p.Name) && !o.Lost(probe.Underlay, p.Name):
			f.Check = Tunnel
			f.Cause = fmt.Sprintf("UDP port %s (%s) is blocked between it and %s: %v answers a ping, "+
				"but nothing comes back through the tunnel", p.UDPPort, p.Tunnel, p.Name, p.Endpoint)
			f.Remedy = fmt.Sprintf("allow UDP %s between the two tunnel endpoints in both directions, on the hosts and on the way",
				p.UDPPort)
		case o.Lost(probe.Underlay, p.Name) && (p.Echo == nil || o.Lost(probe.Overlay, p.Name)):
			f.Check = Underlay
			f.Cause = fmt.Sprintf("it does not reach the tunnel endpoint of %s, %v", p.Name, p.Endpoint)
			f.Remedy, f.Warning = "check that the host is up, and the route and the link between the two encap-ip addresses", p.Echo == nil
		case o.Lost(probe.FullSize, p.Name):
			f.Check = MTU
			f.Cause = fmt.Sprintf("the MTU on the way to %s is too small: small packets pass the tunnel, but not those of %d bytes, "+
				"as workloads send (%s has MTU %d)", p.Name, o.MTU, h.Link.Name, h.Link.MTU)
			f.Remedy = fmt.Sprintf("raise the MTU of each link between the two to %d, or lower the Subnets' mtu and recreate "+
				"their workloads", max(o.MTU+100, h.Link.MTU))
		default:
			continue
		}
		r.add(f)
	}
	for _, key := range slices.SortedFunc(maps.Keys(o.Times), func(a, b probe.Key) int { return strings.Compare(a.Target, b.Target) }) {
		if key.Path != probe.Underlay && key.Path != probe.Overlay && key.Path != probe.FullSize && o.Lost(key.Path, key.Target) {
			r.add(Finding{
				Check: Target, Where: h.Name, Cause: "the probe target " + key.Target + " does not answer",
				Remedy: "check the target; `kiln trace` shows the way to a Service",
			})
		}
	}
	if len(o.Times) > 0 {
		r.Checked = append(r.Checked, fmt.Sprintf("%d probes from %s", len(o.Times), h.Name))
	}
}

var remedies = map[string]string{
	"NorthboundConnected":    "check nb, and run `kiln diagnose` on a central host",
	node.SouthboundConnected: "check sb, and run `kiln diagnose` on a central host",
	"ObjectsConnected":       "check the API server and kubeconfig, or objects",
	health.Responsive:        "keep /debug/pprof/goroutine from kiln.sock for a report, and restart kiln",
}

// examineRoles reports what the checks before it do not explain, and every problem.
func (h Host) examineRoles(r *Report) {
	isRefused := slices.ContainsFunc(r.Findings, func(f Finding) bool {
		return f.Check == Certificate && !f.Warning && (f.Where == h.Name || f.Where == h.Certificates.Name)
	})
	isCutOff := isRefused || r.Has(Quorum)
	lacksSwitch := r.Has(OpenVSwitch)
	if h.Stuck != nil && !isCutOff && !lacksSwitch {
		r.add(Finding{Check: Readiness, Where: h.Name, Cause: h.Stuck.Error(), Remedy: remedies[health.Responsive]})
	}
	listing := "`kiln status -o json` on " + h.Name
	r.addProblems(h.Problems, h.Name, h.Name, listing)
	for _, role := range h.Roles {
		name := config.Role(role.Role)
		r.Roles = append(r.Roles, Role{Host: h.Name, Name: name, Active: role.IsActive()})
		isExplained := isCutOff || lacksSwitch && name == config.RoleNode
		if !role.Ready && !isExplained {
			condition, _, _ := strings.Cut(role.Obstacle(), ":")
			r.add(Finding{
				Check: Readiness, Where: h.Name, Role: name, Cause: fmt.Sprintf("the role %s is not ready: %s", name, role.Obstacle()),
				Remedy: cmp.Or(remedies[condition], "`kiln status` there lists what the role waits for"),
			})
		}
		problems := slices.DeleteFunc(slices.Clone(role.Problems), func(p health.Problem) bool {
			return isRefused && strings.Contains(p.Message, "permission error")
		})
		r.addProblems(problems, h.Name, "the role "+role.Role+" of "+h.Name, listing)
	}
}
