// Package judge gives the verdict on a packet without root. Objects go through the
// controller and northd in the caller's goroutine, and the tracer follows the packet.
//
// A host's own rules are simulated too. A packet that a host takes or sends out has passed.
package judge

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"kiln/agent/controller"
	"kiln/agent/derive/derivetest"
	"kiln/agent/node/hostnet"
	"kiln/agent/northd"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/agent/reach"
	"kiln/agent/trace"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/store/storetest"
)

// Mode says how many Northbounds a cluster has.
type Mode string

// The modes.
const (
	Central Mode = "central"
	Zones   Mode = "zones"
)

// InBothModes runs a test on a cluster of the hosts a and b, which are at 198.51.100.1 and 198.51.100.2.
func InBothModes(t *testing.T, test func(*testing.T, *Cluster)) {
	t.Parallel()
	for _, mode := range []Mode{Central, Zones} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			test(t, New(t, mode))
		})
	}
}

// Cluster is the control plane of two hosts. Each of its methods returns once that has come to rest.
type Cluster struct {
	Mode Mode
	// Panics, if set, says at which runs a rule is to panic.
	Panics func(role, rule, subject string) bool
	// Left is the setting of the controller or manager, from its next start on. The zones have none.
	Left objects.Left
	// ChecksReach, as it is at first, compares each trace with the analysis of all packets.
	ChecksReach bool

	t     testing.TB
	store *embedded.Store
	raw   ovsdb.Conn
	sites []*site
	// hosts and analysis are nil when the objects may have changed.
	hosts     *hostnet.Model
	analysis  *reach.Analysis
	hasDoubts bool
	// lastCreated keeps any two objects from being of one age.
	lastCreated int64
}

// A site is one controller. All but the manager's have databases and a northd too.
type site struct {
	scope        controller.Scope
	north, south *derivetest.Database
	controller   controller.Stepper
	northd       northd.Stepper
	problems     derivetest.Problems
	// network is nil when the databases have changed.
	network *trace.Network
}

var hosts = []string{"a", "b"}

// New returns a dual-stack cluster.
func New(t testing.TB, mode Mode) *Cluster {
	database := storetest.New(t, kilndb.Schema())
	c := &Cluster{Mode: mode, ChecksReach: true, t: t, store: embedded.Open(database.Open), sites: []*site{{}}}
	c.raw = database.Open(ovsdb.Subscription{Database: kilndb.Name, Tables: []string{"Object"}, Wake: make(chan struct{}, 1)})
	t.Cleanup(c.store.Close)
	t.Cleanup(c.raw.Close)
	if mode == Zones {
		c.sites[0].scope.IsManager = true
		for _, host := range hosts {
			c.sites = append(c.sites, &site{scope: controller.Scope{Zone: host}})
		}
	}
	c.LoseDatabases()
	manifests := []string{
		"{kind: Vpc, metadata: {name: ovn-cluster}}",
		"{kind: Subnet, metadata: {name: ovn-default}, spec: {cidrBlock: '10.16.0.0/16,fd00:16::/64'}}",
		"{kind: Subnet, metadata: {name: join}, spec: {cidrBlock: '100.64.0.0/16,fd00:64::/64'}}",
	}
	for i, host := range hosts {
		manifests = append(manifests, fmt.Sprintf(`{kind: Node, metadata: {name: %s, annotations: {%s: %[1]s, %[3]s: 198.51.100.%[4]d,
			kiln/addresses: 198.51.100.%[4]d, kiln/networks: '198.51.100.%[4]d/24,2001:db8:1::%[4]d/64', kiln/keeps-clients: 'true',
			 kiln/providers: '{"ext": ""}'}}}`,
			host, objects.AnnotationChassis, objects.AnnotationEncapIP, i+1))
	}
	c.Apply(manifests...)
	return c
}

// Restart starts every controller and northd afresh.
func (c *Cluster) Restart() {
	c.t.Helper()
	c.Kill()
	c.Settle()
}

// Kill is Restart, but leaves the first round to the next change.
func (c *Cluster) Kill() {
	for _, s := range c.sites {
		s.problems = derivetest.Problems{}
		s.controller = controller.NewStepper(s.problems, false, c.settings(s))
		s.northd = northd.NewStepper(s.problems)
		s.controller.Engine().BeforeRun, s.northd.Engine().BeforeRun = c.saboteur("controller"), c.saboteur("northd")
	}
}

func (c *Cluster) settings(s *site) controller.Settings {
	settings := controller.Settings{Scope: s.scope, ServiceCIDR: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")}}
	if s.scope.Zone == "" {
		settings.Left = c.Left
	}
	return settings
}

func (c *Cluster) saboteur(role string) func(rule, subject string) {
	return func(rule, subject string) {
		if c.Panics != nil && c.Panics(role, rule, subject) {
			panic("as the test asks")
		}
	}
}

// LoseDatabases is Kill, and empties every Northbound and Southbound. The objects stay.
func (c *Cluster) LoseDatabases() {
	for _, s := range c.sites {
		s.north = derivetest.NewDatabase(nb.Schema())
		s.south = derivetest.NewDatabase(sb.Schema())
	}
	c.Kill()
}

// Northbound commits a transaction, as another client would, in central mode.
func (c *Cluster) Northbound(ops ...ovsdb.Op) {
	c.t.Helper()
	c.check(c.sites[0].north.Transact(c.t.Context(), ops...))
	c.Settle()
}

// Rows counts those of a table in all Northbounds.
func (c *Cluster) Rows(table string) (count int) {
	for _, s := range c.sites {
		count += s.north.Data.Len(table)
	}
	return count
}

// Northbounds returns that of each site, as it is now.
func (c *Cluster) Northbounds() (all []*ovsdb.Snapshot) {
	for _, s := range c.sites {
		all = append(all, s.north.Data)
	}
	return all
}

// Settle runs rounds until none has anything to write.
func (c *Cluster) Settle() {
	c.t.Helper()
	const mostRounds = 30
	for range mostRounds {
		if !c.Round() {
			return
		}
	}
	c.t.Fatalf("the cluster does not come to rest; its problems are:\n%s", c.Problems())
}

// Round runs one round of each role, and reports whether any had something to write.
func (c *Cluster) Round() (isBusy bool) {
	c.t.Helper()
	ctx := c.t.Context()
	c.hosts = nil
	c.analysis = nil
	for _, s := range c.sites {
		s.network = nil
		if s.scope.IsManager {
			wrote, err := s.controller.Step(ctx, nil, nil, nil, nil, c.store)
			c.check(err)
			isBusy = isBusy || wrote
			continue
		}
		wroteNorth, err := s.controller.Step(ctx, s.north.Data, s.south.Data, s.north, s.south, c.store)
		c.check(err)
		wroteSouth, err := s.northd.Step(ctx, s.north.Data, s.south.Data, s.north, s.south)
		c.check(err)
		hasBound := c.bind(s) || c.probe(s)
		isBusy = isBusy || wroteNorth || wroteSouth || hasBound
	}
	return isBusy
}

// Problems returns those of all roles, one on a line.
func (c *Cluster) Problems() string {
	var texts []string
	for _, s := range c.sites {
		texts = append(texts, s.problems.String())
	}
	return strings.TrimSpace(strings.Join(texts, "\n"))
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}
