// Package assertion checks Assertions against the analysis of a network.
package assertion

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/agent/reach"
	of "kiln/datapath/openflow"
)

// OwnHostRule is the controller's words for the rule by which the kubelet's probes pass every NetworkPolicy.
const OwnHostRule = "a host may reach its own Pods"

const noConnection = "its ends can make no connection, as they share no IP family, or spec.to has only a Service's address"

// A Checker has one analysis, and the objects that it was made from. It is not safe for concurrent use.
type Checker struct {
	analysis *reach.Analysis
	objects  objects.Snapshot
	ends     []reach.End
	// labels has those of the objects that have been looked at.
	labels map[objects.Key]map[string]string
}

// NewChecker takes the objects for their labels.
func NewChecker(analysis *reach.Analysis, all objects.Snapshot) *Checker {
	return &Checker{analysis: analysis, objects: all, ends: analysis.Ends(), labels: map[objects.Key]map[string]string{}}
}

// All returns the Assertions among some objects, which may be nil, in order of name.
func All(all objects.Snapshot) []*objects.Assertion {
	return objects.ListOf[*objects.Assertion](objects.View{Objects: all}, objects.KindAssertion)
}

// Check returns the verdict on one.
func (c *Checker) Check(a *objects.Assertion) objects.AssertionVerdict {
	verdict, _ := c.Try(a) // the verdict says it too
	return verdict
}

// Try is Check for a caller that has another way if the answer is too complex. It returns no other error.
func (c *Checker) Try(a *objects.Assertion) (objects.AssertionVerdict, error) {
	verdict, err := c.check(a)
	switch {
	case errors.Is(err, reach.ErrTooComplex):
		return NotChecked(a, err), err
	case err != nil:
		return NotChecked(a, err), nil
	}
	verdict.Generation = a.Generation
	return verdict, nil
}

// NotChecked is the verdict when there is no analysis.
func NotChecked(a *objects.Assertion, cause error) objects.AssertionVerdict {
	verdict := outcome(objects.ReasonNotChecked, objects.NotCheckedPrefix+"%v", cause)
	verdict.Generation = a.Generation
	return verdict
}

func outcome(reason objects.Reason, format string, args ...any) objects.AssertionVerdict {
	return objects.AssertionVerdict{Outcome: reason, Message: fmt.Sprintf(format, args...)}
}

func (c *Checker) check(a *objects.Assertion) (objects.AssertionVerdict, error) {
	if faults := objects.Check(a); len(faults) > 0 {
		return outcome(objects.ReasonInvalid, "%s", objects.Summarize(faults)), nil
	}
	left, _ := objects.View{Objects: c.objects}.Left()
	if left.Policies || left.DefaultNetwork {
		return objects.AssertionVerdict{}, fmt.Errorf("kiln leaves %v to another plugin, whose verdicts it does not know", left)
	}
	spec := a.Spec
	q := reach.Question{From: c.selection(spec.From, spec.ExceptFrom), To: c.selection(spec.To, spec.ExceptTo), Ports: portsOf(spec.Ports)}
	breaking, err := c.breaking(spec, q)
	if err != nil {
		return objects.AssertionVerdict{}, err
	}
	if len(breaking) > 0 {
		return brokenBy(c.fromPodsIfAny(spec, q, breaking)), nil
	}
	if cause := c.emptiness(spec, q); cause != "" {
		return outcome(objects.ReasonSelectsNothing, "%s, so it proves nothing", cause), nil
	}
	if spec.Expect == objects.ExpectAllowed {
		allowed, err := c.analysis.Allowed(q)
		if len(allowed) == 0 {
			return outcome(objects.ReasonSelectsNothing, noConnection), err
		}
	}
	return objects.AssertionVerdict{Outcome: objects.OutcomeHolds}, nil
}

func (c *Checker) breaking(spec objects.AssertionSpec, q reach.Question) ([]reach.Group, error) {
	if spec.Expect == objects.ExpectAllowed {
		return c.analysis.Blocked(q)
	}
	groups, err := c.analysis.Allowed(q)
	// A network may have a Service's address, which is no end's.
	if networks := networksOf(spec.To); err == nil && len(groups) == 0 && len(networks) > 0 {
		q.To, q.Dialled = c.selection(nil, spec.ExceptTo), networks
		groups, err = c.analysis.Allowed(q)
	}
	if slices.ContainsFunc(spec.From, func(p objects.AssertionPeer) bool { return p.NodeSelector != nil }) {
		return groups, err
	}
	return slices.DeleteFunc(groups, isFromOwnHost), err
}

// isFromOwnHost is for a way that no NetworkPolicy can close, so that "nothing else reaches it" could never hold.
// A client that only hides behind the host's address still counts.
func isFromOwnHost(g reach.Group) bool {
	isOther := func(name string) bool { return !strings.HasPrefix(name, "node/") }
	return g.By.Rule == OwnHostRule && len(g.From.Namespaces)+len(g.From.Networks) == 0 && !slices.ContainsFunc(g.From.Names, isOther)
}

// fromPodsIfAny narrows the connections that break an assertion, as one from a Pod says the most.
func (c *Checker) fromPodsIfAny(spec objects.AssertionSpec, q reach.Question, all []reach.Group) []reach.Group {
	has := q.From.Has
	q.From = reach.Selection{Has: func(e reach.End) bool { return e.Namespace != "" && has(e) }, At: q.From.At}
	some, err := c.breaking(spec, q)
	if err != nil || len(some) == 0 {
		return all
	}
	return some
}

// brokenBy takes the example that is the easiest to try: one that depends on nothing, and is not translated.
func brokenBy(groups []reach.Group) objects.AssertionVerdict {
	awkwardness := func(g reach.Group) int { return 2*len(g.Depends) + min(len(g.Via), 1) }
	g := slices.MinFunc(groups, func(a, b reach.Group) int { return awkwardness(a) - awkwardness(b) })
	why := g.Why
	if len(g.Depends) > 0 {
		why += ", depending on " + strings.Join(g.Depends, " and ")
	}
	c := g.Example
	verdict := outcome(objects.ReasonBroken, objects.BrokenPrefix+"%v: %s", c, why)
	verdict.Example = &objects.Counterexample{
		From: c.From.String(), To: c.To.String(), Source: c.Source.Addr().String(), Dialled: c.Dialled.Addr().String(),
		Protocol: protocolName(c.Protocol), Port: c.Dialled.Port(), Why: why,
	}
	return verdict
}

// The numbers of ICMP, and its types for an echo request.
const (
	icmp4, echo4 = 1, 8
	icmp6, echo6 = 58, 128
)

var protocols = map[objects.Protocol]of.Protocol{"TCP": of.TCP, "UDP": of.UDP, "SCTP": of.SCTP}

func protocolName(number uint8) string {
	if number == icmp4 || number == icmp6 {
		return "icmp"
	}
	if name := of.Protocol(number).String(); name != "" {
		return name
	}
	return fmt.Sprint(number)
}

func portsOf(ports []objects.AssertionPort) (ranges []reach.PortRange) {
	for _, p := range ports {
		if p.Protocol == objects.ProtocolICMP {
			ranges = append(ranges,
				reach.PortRange{Protocol: icmp4, First: echo4, Last: echo4}, reach.PortRange{Protocol: icmp6, First: echo6, Last: echo6})
			continue
		}
		first, last := p.Range()
		ranges = append(ranges, reach.PortRange{Protocol: uint8(protocols[p.Protocol.OrTCP()]), First: first, Last: last})
	}
	return ranges
}
