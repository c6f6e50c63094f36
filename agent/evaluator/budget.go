package evaluator

import (
	"context"
	"errors"
	"maps"
	"slices"

	"kiln/agent/assertion"
	"kiln/agent/objects"
	"kiln/agent/reach"
	"kiln/ovsdb/sb"
)

// The evaluator shares its process with the databases, and tenants write what it computes with. So each step may make only
// so many nodes of a Space, at about 20 bytes each.
const (
	// An analysis of the whole network may make leastNodes, and nodesPerPort for each of up to mostPorts.
	// One trial, or one assertion, may make leastNodes and half of the rest.
	leastNodes, nodesPerPort, mostPorts = 1 << 21, 1 << 9, 12 << 10
	// heaviestTrial is the weight above which a staged policy is not even given to the model.
	heaviestTrial = 10_000
)

var (
	errNetworkTooComplex = errors.New("the network is too complex for the controller's budget; kiln plan has a larger one")
	errPastBudget        = errors.New("it is too complex for the controller's budget; kiln plan has a larger one")
)

func isPastBudget(err error) bool {
	return errors.Is(err, errPastBudget) || errors.Is(err, errNetworkTooComplex)
}

func nodesForPorts(network reach.Network) int {
	return nodesPerPort * min(network.South.Len(sb.PortBindingTable.Name), mostPorts)
}

// analyze returns an analysis in a Space of its own.
func analyze(ctx context.Context, network reach.Network) (*reach.Analysis, error) {
	space := reach.NewSpace()
	space.Allow(leastNodes + nodesForPorts(network))
	analysis, err := space.Analyze(ctx, network)
	if errors.Is(err, reach.ErrTooComplex) {
		return nil, errNetworkTooComplex
	}
	return analysis, err
}

// A workspace gives an analysis to several steps. A Space frees nothing, so it is made anew when they have left too much in it.
type workspace struct {
	network  reach.Network
	analysis *reach.Analysis
	// checker is made when it is first needed.
	checker *assertion.Checker
	// fullAt is the size at which the Space is made anew.
	fullAt int
}

func (w *workspace) step(ctx context.Context, body func(*reach.Analysis) error) error {
	if w.analysis == nil || w.analysis.Size() >= w.fullAt {
		w.analysis, w.checker = nil, nil // so that there are never two
		analysis, err := analyze(ctx, w.network)
		if err != nil {
			return err
		}
		w.analysis, w.fullAt = analysis, analysis.Size()+leastNodes
	}
	w.analysis.Allow(leastNodes + nodesForPorts(w.network)/2)
	err := body(w.analysis)
	if errors.Is(err, reach.ErrTooComplex) {
		return errPastBudget
	}
	return err
}

func (w *workspace) check(ctx context.Context, a *objects.Assertion) (verdict objects.AssertionVerdict, _ error) {
	err := w.step(ctx, func(analysis *reach.Analysis) (err error) {
		if w.checker == nil {
			w.checker = assertion.NewChecker(analysis, w.network.Objects)
		}
		verdict, err = w.checker.Try(a)
		return err
	})
	return verdict, err
}

// rulesOf returns those of a policy of any kind.
func rulesOf(policy objects.Object) []objects.Rule {
	switch p := policy.(type) {
	case objects.PolicyObject:
		rules := p.Policy().Rules
		return slices.Concat(rules[objects.Ingress], rules[objects.Egress])
	case *objects.EgressFirewall:
		return p.Spec.Rules()
	}
	return nil
}

// weightOf counts a policy's rules, peers and ports. What it adds to an analysis can grow with the cube of that.
func weightOf(policy objects.Object) (weight int) {
	for _, r := range rulesOf(policy) {
		weight += 1 + len(r.Networks) + len(r.Pods) + len(r.Nodes) + len(r.Domains) + len(r.Ports)
	}
	return weight
}

// A load is the policies that are in force in a namespace.
type load struct {
	weight   int
	policies []objects.Key
}

// loads has those of the namespaces.
type loads map[string]load

func loadsOf(all objects.Snapshot) loads {
	found := loads{}
	for change := range all.Changes(nil, objects.KindNetworkPolicy, objects.KindEgressFirewall) {
		policy, isPolicy := change.Object.(objects.Revertible)
		if !isPolicy || objects.IsStaged(policy) {
			continue
		}
		l := found[change.Key.Namespace]
		// It is the recorded spec that counts after an edit that is refused.
		l.weight += max(weightOf(policy), weightOf(policy.Recorded()))
		l.policies = append(l.policies, change.Key)
		found[change.Key.Namespace] = l
	}
	return found
}

// heavyWeights are tried in turn, until the network fits without the namespaces that weigh more.
var heavyWeights = []int{1000, 100, 10}

func (all loads) above(weight int) loads {
	heavy := maps.Clone(all)
	maps.DeleteFunc(heavy, func(_ string, l load) bool { return l.weight <= weight })
	return heavy
}

// tiers returns ever larger sets of heavy namespaces, none of them empty.
func (all loads) tiers() (list []loads) {
	count := 0
	for _, weight := range heavyWeights {
		heavy := all.above(weight)
		if len(heavy) > count {
			list = append(list, heavy)
			count = len(heavy)
		}
	}
	return list
}

// A bound replaces the policies of some namespaces by one that allows all, or nothing. Whatever those policies
// say, the real network delivers no more than the first, and no less than the second. The zero one replaces none.
type bound struct {
	heavy  loads
	isOpen bool
}

// replacement returns the objects that go, and those that come.
func (b bound) replacement() (gone []objects.Key, standIns []objects.Object) {
	for namespace, l := range b.heavy {
		standIn := &objects.NetworkPolicy{
			Meta: objects.Meta{Namespace: namespace, Name: "kiln-stand-in"}, Spec: objects.UniformPolicy(b.isOpen),
		}
		standIns = append(standIns, standIn)
		gone = append(gone, l.policies...)
		gone = append(gone, standIn.Key())
	}
	return gone, standIns
}
