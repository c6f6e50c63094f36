package enforcement

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/wait"
)

const (
	tick = 500 * time.Millisecond
	// A fault or an obstacle must last so long to be reported, as most pass with the next change.
	faultGrace, obstacleGrace = time.Second, 3 * time.Second
	// A report that keeps changing is written once in reportPause, after reportBurst times.
	reportPause, reportBurst = 5 * time.Second, 12
)

// A Reporter keeps the report of one host, or of northd.
type Reporter struct {
	Mailbox Mailbox
	// Roles returns those whose faults and readiness count, and Obstacle any other reason why changes do not arrive.
	Roles    func() []health.Report
	Obstacle func() string
	// Node names the host, and is empty for northd, which has no witness.
	Node    string
	Objects func() objects.View
	// Zone is the board of a zone's own controller, which writes the status of its Pods. It is nil in central mode.
	Zone *Board
	// Version and HostRoles describe the host's whole process.
	Version   string
	HostRoles []string

	found         findings
	sightings     map[Ref]sighting
	obstacleSince time.Time
	owners        owners
	limiter       *rate.Limiter
}

// findings is the outcome of the last look at the roles' faults.
type findings struct {
	faults []Fault
	// isSettled means that none is waiting out its grace.
	isSettled, hasOwn bool
	// due keeps a flood of faults from taking more than a share of the time.
	due time.Time
}

// Run reports until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	r.limiter = rate.NewLimiter(rate.Every(reportPause), reportBurst)
	w := &witness{node: r.Node}
	defer w.close()
	for wait.Pause(ctx, tick) {
		held, isOpen := r.Mailbox.read()
		var silent []string
		if r.Node != "" {
			silent = w.probe(r.Objects(), isOpen)
		}
		if isOpen {
			r.step(ctx, held, silent)
		}
	}
}

func (r *Reporter) step(ctx context.Context, held letter, silent []string) {
	last := ParseReport(held.report)
	roles := r.Roles()
	obstacle := health.Clip(r.obstacle(roles), longestCause)
	if obstacle == "" {
		r.obstacleSince = time.Time{}
	} else if r.obstacleSince.IsZero() {
		r.obstacleSince = time.Now()
	}
	isCalled := held.rollCall != last.RollCall
	if obstacle != "" && !isCalled && time.Since(r.obstacleSince) < obstacleGrace {
		return
	}
	next := Report{RollCall: health.Clip(held.rollCall, longestCause), Obstacle: obstacle, Version: r.Version, Roles: r.HostRoles}
	if start := time.Now(); !start.Before(r.found.due) {
		const share = 20
		r.found = r.find(roles)
		r.found.due = start.Add(time.Since(start) * share)
	}
	next.Faults, next.HasOwnFaults = r.found.faults, r.found.hasOwn
	// A role that has just started has not found its faults again yet.
	if len(next.Faults) == 0 && (obstacle != "" || !r.found.isSettled) {
		next.Faults = last.Faults
	}
	if obstacle == "" {
		next.Silent = silent
	}
	text := next.String()
	// Only a host must show that it makes reports.
	isNeedless := r.Node == "" && held.report == "" && text == Report{}.String()
	if text == held.report || isNeedless || !r.limiter.Allow() && !isCalled {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	_ = r.Mailbox.write(ctx, text) // or the next step does
}

func (r *Reporter) obstacle(roles []health.Report) string {
	for _, role := range roles {
		if !role.Ready {
			return "its role " + role.Role + " is not ready: " + role.Obstacle()
		}
	}
	if r.Obstacle != nil {
		return r.Obstacle()
	}
	return ""
}

// ownFault stands for the faults of a zone that are no object's.
const ownFault Ref = ""

func (r *Reporter) find(roles []health.Report) (f findings) {
	found := causes{}
	for _, role := range roles {
		for _, p := range health.OfSeverity(role.Problems, health.Fault) {
			subjects := refsIn(p.Subject)
			if len(subjects) == 0 && r.Zone != nil {
				subjects = []Ref{ownFault}
			}
			for _, subject := range subjects {
				if !r.isKnownToManager(subject, p.Message) {
					found.add(subject, health.Clip(p.Message, longestCause))
				}
			}
		}
	}
	found, f.isSettled = r.lasting(found)
	_, f.hasOwn = found[ownFault]
	delete(found, ownFault)
	if r.Zone == nil {
		f.faults = found.summarize(mostRows)
	} else {
		f.faults = r.keepPods(found).summarize(mostObjects)
	}
	return f
}

// A sighting is the time in which a subject has had a fault.
type sighting struct {
	first, last time.Time
	cause       string
}

// lasting leaves out the faults that have just begun, and keeps those that have just
// ended, as the node takes one back for a moment whenever it tries again.
func (r *Reporter) lasting(found causes) (_ causes, isSettled bool) {
	now, sightings := time.Now(), map[Ref]sighting{}
	for subject, s := range r.sightings {
		if now.Sub(s.last) <= faultGrace {
			sightings[subject] = s
		}
	}
	for subject, cause := range found {
		sightings[subject] = sighting{first: cmp.Or(r.sightings[subject].first, now), last: now, cause: cause}
	}
	r.sightings = sightings
	lasting := causes{}
	for subject, s := range sightings {
		if s.last.Sub(s.first) >= faultGrace {
			lasting[subject] = s.cause
		}
	}
	return lasting, len(lasting) == len(sightings)
}

// isKnownToManager spares every zone a write over what the same rules have put in the object's status already.
func (r *Reporter) isKnownToManager(subject Ref, message string) bool {
	key, isObject := subject.object()
	if r.Zone == nil || !isObject {
		return false
	}
	object := r.Objects().Objects.Get(key)
	isSame := func(c objects.Condition) bool { return c.Message == message }
	return object == nil || slices.ContainsFunc(objects.ConditionsOf(object), isSame)
}

// keepPods gives the faults of Pods to the zone's own controller, and returns the rest by object.
func (r *Reporter) keepPods(found causes) causes {
	north, _ := r.Zone.shown()
	if r.owners.north != north {
		r.owners = owners{north: north}
	}
	pods, others := causes{}, causes{}
	for subject, cause := range r.owners.trace(found) {
		key, _ := subject.object()
		if key.Kind == objects.KindPod {
			pods[subject] = cause
		} else {
			others[subject] = cause
		}
	}
	r.Zone.post(&News{Standings: map[string]Standing{r.Node: {Faults: pods.byObject()}}})
	return others
}
