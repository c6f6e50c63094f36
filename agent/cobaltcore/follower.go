package cobaltcore

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"sync"
	"time"

	"kiln/agent/health"
	"kiln/agent/node"
	"kiln/agent/objects/kubernetes"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

const writePatience, longestMessage = 10 * time.Second, 1000

// A Follower makes one host follow its ChassisAssignment.
type Follower struct {
	Client *kubernetes.Client
	Node   string
	// Central names the OVNCentral whose certificate the host has. It is empty with kiln's own.
	Central string
	// IsOptional is false for a host that must be a chassis anyway, as it has kiln's Pods.
	IsOptional bool

	own collection[assignment]
}

// A Host is what a Follower has of the role node.
type Host struct {
	OVS    *vswitch.DB
	Health *health.Role
	// Dial reaches a database with the host's certificate.
	Dial func(remotes string) (ovsdb.Opener, error)
}

// assignment returns nil if the Node has none that this Pod can serve.
func (f *Follower) assignment() (*assignment, error) {
	all, err := f.own.all()
	a, exists := all["/"+f.Node]
	if !exists || a.Spec.Central.Name != f.Central {
		return nil, err
	}
	return &a, nil
}

var errNotSelected = errors.New("no OVNChassis selects its Node")

// Duty puts the assignment in the place of the Node's labels. Only an assignment takes anything away, and never the lack of one.
func (f *Follower) Duty(h Host, d node.Duty) node.Duty {
	state := h.OVS.Host()
	a, err := f.assignment()
	if a == nil || a.Status == nil {
		d.Gateway = node.IsGateway(state)
		d.Unknown = d.Unknown || err != nil
		if f.IsOptional && !node.IsChassis(state) {
			d.Excluded, d.Unknown = cmp.Or(err, errNotSelected), true
		}
		return d
	}
	d.Gateway = a.Spec.Gateway
	// Its gateway ports go first, as its workloads may stay for long.
	if a.Spec.Leaving && f.IsOptional && (!node.IsGateway(state) || !node.IsChassis(state)) {
		d.Excluded = errNotSelected
	}
	if north := a.Spec.Central.Northbound; north != "" {
		d.Evacuate = func(ctx context.Context, south *ovsdb.Snapshot, chassis string) error {
			return evacuate(ctx, h, north, south, chassis)
		}
	}
	return d
}

// Run applies and reports until ctx ends.
func (f *Follower) Run(ctx context.Context, h Host) {
	const poll = 250 * time.Millisecond
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watcher.Go(func() {
		f.own.follow(ctx, f.Client, assignmentsPath, url.Values{"fieldSelector": {"metadata.name=" + f.Node}}, nil)
	})
	standing := h.Health.NewStanding()
	for pause := poll; wait.Pause(ctx, pause); {
		pause = poll
		err := f.step(ctx, h)
		if err == nil || errors.Is(err, errLoading) || ctx.Err() != nil {
			standing.Replace()
			continue
		}
		standing.Replace(health.Problem{Subject: "the ChassisAssignment " + f.Node, Message: strings.ReplaceAll(err.Error(), "\n", "; ")})
		pause = 4 * poll
	}
}

func (f *Follower) step(ctx context.Context, h Host) error {
	a, err := f.assignment()
	if a == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	// The first report is of no generation. It only tells the operator that there may be something to undo.
	said := report{}
	if a.Status != nil {
		err = f.apply(ctx, h.OVS, a.Spec)
		said = f.observe(h, *a, err).clipped()
	}
	if a.Status != nil && said == *a.Status {
		return err
	}
	return errors.Join(err, writeStatus(ctx, f.Client, assignmentsPath+"/"+f.Node, a.Metadata.Version, said))
}

// observe takes the error of the last attempt to apply the orders.
func (f *Follower) observe(h Host, a assignment, failure error) report {
	role := h.Health.Readiness()
	said := *a.Status
	said.ObservedGeneration = a.Metadata.Generation
	said.HasLeft = false
	said.OVSObstacle = ""
	if err := h.OVS.Err(); err != nil {
		said.OVSObstacle = err.Error()
		return said
	}
	state := h.OVS.Host()
	said.SystemID = state.ExternalIDs["system-id"]
	said.Gateway = node.IsGateway(state)
	said.ChassisObstacle = ""
	if !role.Ready {
		said.ChassisObstacle = role.Obstacle()
	}
	if failure != nil {
		said.OVSObstacle = strings.ReplaceAll(failure.Error(), "\n", "; ")
	}
	said.OVSObstacle = cmp.Or(said.OVSObstacle, bridgeObstacle(role))
	said.DrainObstacle = ""
	for _, p := range h.Health.Report().Problems {
		if strings.HasPrefix(p.Subject, node.DutySubject) {
			said.DrainObstacle = p.Message
		}
	}
	if f.IsOptional {
		// While it is connected, it may be about to register.
		said.HasLeft = a.Spec.Leaving && !node.IsChassis(state) && !role.Holds(node.SouthboundConnected)
	} else {
		said.HasLeft = a.Spec.Leaving && !said.Gateway
	}
	return said
}

func (r report) clipped() report {
	r.OVSObstacle = health.Clip(r.OVSObstacle, longestMessage)
	r.ChassisObstacle = health.Clip(r.ChassisObstacle, longestMessage)
	r.DrainObstacle = health.Clip(r.DrainObstacle, longestMessage)
	return r
}

// bridgeObstacle returns why ovs-vswitchd does not serve, once the host has tried it.
func bridgeObstacle(role health.Report) string {
	for _, c := range role.Conditions {
		if c.Name == node.BridgeConnected && !c.OK && role.Holds(node.SouthboundConnected) {
			return c.Message
		}
	}
	return ""
}
