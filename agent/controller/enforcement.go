package controller

import (
	"reflect"
	"slices"
	"time"

	"kiln/agent/derive"
	"kiln/agent/enforcement"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/ovsdb"
)

type enforcementTables struct {
	standings *derive.Input[string, enforcement.Standing]
	// hasOlderHosts has no entry until the hosts have been heard.
	hasOlderHosts *derive.Input[all, bool]
	lastNews      *enforcement.News

	edits      *derive.Table[objects.Key, edit]
	hostFaults *derive.Index[objects.Key, objectOnHost, string]
	stalls     *derive.Index[objects.Key, stallKey, stall]
}

// An edit is when an object last got a new spec.
type edit struct {
	uid     objects.UID
	content ovsdb.UUID
	at      time.Time
}

type objectOnHost struct {
	object objects.Key
	host   string
}

// A stallKey is one reason why a host that takes no changes matters to a scope:
// a Namespace, a Subnet, a Vpc, a Node, or one of the three below.
type stallKey struct {
	scope objects.Key
	host  string
	pod   objects.Key
}

var (
	everyObject = objects.Key{}
	everyNode   = objects.KindNode.Named("")
	everyPod    = objects.KindPod.Named("")
)

type stall struct {
	since     time.Time
	cause     string
	podLabels map[string]string
}

// declareEnforcement comes before the first rule that calls conditionsOf.
func (c *controller) declareEnforcement() {
	c.standings = derive.NewInput[string, enforcement.Standing](c.engine, "host's standing")
	c.hasOlderHosts = derive.NewInput[all, bool](c.engine, "older hosts")
	faults := derive.NewCollector[objectOnHost, string](c.engine, "host's fault")
	derive.Each(c.standings.Table, "host's faults", func(r *derive.Run, host string, s enforcement.Standing) {
		for object, cause := range s.Faults {
			faults.Emit(r, objectOnHost{object: object, host: host}, cause)
		}
	})
	c.hostFaults = derive.NewIndex(derive.Unique(faults), func(key objectOnHost, _ string) (objects.Key, bool) { return key.object, true })
	if !c.isZone() {
		c.declareEdits()
		c.declareStalls()
	}
}

func (c *controller) declareEdits() {
	kinds := slices.DeleteFunc(objects.Kinds(), func(kind objects.Kind) bool {
		_, concernsHosts := scopeOf(kind.Named(""))
		return !concernsHosts || kind == objects.KindNode
	})
	c.edits = feed.Select(c.feed, func(object objects.Object) (edit, bool) {
		meta := object.Metadata()
		// Kubernetes counts no generations of a Service, and none for annotations.
		spec := reflect.ValueOf(object).Elem().FieldByName("Spec").Interface()
		next := edit{uid: meta.UID, content: ovsdb.DeriveUUID([]byte(textOf(spec) + textOf(meta.Annotations))), at: time.Now()}
		last, isKnown := c.edits.Peek(object.Key())
		switch {
		case isKnown && last.uid == next.uid && last.content == next.content:
			return last, true
		case !isKnown && objects.ConditionsOf(object).Get(objects.ConditionReady).Status == objects.True:
			next.at = meta.Created
		}
		return next, true
	}, kinds...)
}

// scopeOf returns where to look for the hosts that an object concerns.
func scopeOf(key objects.Key) (scope objects.Key, concernsHosts bool) {
	switch key.Kind {
	case objects.KindSubnet, objects.KindVpc, objects.KindNode:
		return key, true
	case objects.KindNetworkPolicy, objects.KindEgressFirewall, objects.KindEgressQoS:
		return objects.KindNamespace.Named(key.Namespace), true
	case objects.KindAdminPolicy, objects.KindBaselinePolicy, objects.KindClusterPolicy:
		return everyPod, true
	case objects.KindService, objects.KindProviderNetwork, objects.KindEgressIP, objects.KindEgressGateway, objects.KindExternalRoute:
		return everyNode, true
	}
	return scope, false
}

func (c *controller) declareStalls() {
	podsOn := derive.NewIndex(c.present, func(key objects.Key, object client) (string, bool) {
		pod, isPod := object.(*objects.Pod)
		if !isPod || key.Kind != objects.KindPod {
			return "", false
		}
		return pod.Spec.NodeName, pod.Spec.NodeName != "" && !pod.Spec.HostNetwork
	})
	stalls := derive.NewCollector[stallKey, stall](c.engine, "stalled host")
	derive.Each(c.standings.Table, "stalled host", func(r *derive.Run, host string, s enforcement.Standing) {
		if s.Obstacle == "" {
			return
		}
		found := stall{since: s.Since, cause: s.Obstacle}
		if host == enforcement.Northd {
			stalls.Emit(r, stallKey{scope: everyObject}, found)
			return
		}
		stalls.Emit(r, stallKey{scope: everyNode, host: host}, found)
		stalls.Emit(r, stallKey{scope: objects.KindNode.Named(host), host: host}, found)
		for key, object := range podsOn.All(r, host) {
			pod := object.(*objects.Pod)
			scopes := []objects.Key{everyPod, objects.KindNamespace.Named(key.Namespace)}
			for _, port := range pod.Ports() {
				l, exists := c.layouts.Get(r, port.Subnet)
				if exists {
					scopes = append(scopes, objects.KindSubnet.Named(port.Subnet), objects.KindVpc.Named(l.Vpc))
				}
			}
			found.podLabels = pod.Labels
			for _, scope := range scopes {
				stalls.Emit(r, stallKey{scope: scope, host: host, pod: key}, found)
			}
		}
	})
	c.stalls = derive.NewIndex(derive.Unique(stalls), func(key stallKey, _ stall) (objects.Key, bool) { return key.scope, true })
}

// hearHosts gives the engine what is new on the board.
func (c *controller) hearHosts(news *enforcement.News) {
	if news != nil && news != c.lastNews {
		c.lastNews = news
		c.standings.Replace(news.Standings)
		c.hasOlderHosts.Set(all{}, news.HasOlderHosts)
	}
}

// withHosts makes Ready false for an object that the controller has accepted, and some host does not have in force.
func (c *controller) withHosts(r *derive.Run, object objects.Object, conditions objects.Conditions) objects.Conditions {
	key := object.Key()
	if !c.mayPatch(key) || conditions.Get(objects.ConditionReady).Status == objects.False {
		return conditions
	}
	stored := objects.ConditionsOf(object).Get(objects.ConditionReady)
	candidates := slices.Concat(c.faultsOn(r, key), c.stallsOn(r, object))
	// The host that is named stays so, or each host that joins it would cost a write.
	named := refusal{reason: stored.Reason, message: stored.Message}
	switch {
	case slices.Contains(candidates, named):
	case len(candidates) > 0:
		named = candidates[0]
	case !stored.IsOfHost() || c.hasOlderHosts.Has(r, all{}):
		return conditions
	}
	// A zone would hear its own echo.
	if !c.isZone() {
		r.Problem("%s", named.message)
	}
	if key.Kind == objects.KindService {
		// An older kiln takes away the node ports and routes of a Service that is not Ready.
		hasOlderHosts, _ := c.hasOlderHosts.Get(r, all{})
		if hasOlderHosts {
			return conditions
		}
	}
	ready := named.condition(objects.ConditionReady)
	at := slices.IndexFunc(conditions, func(c objects.Condition) bool { return c.Type == ready.Type })
	if at < 0 {
		return append(conditions, ready)
	}
	conditions[at] = ready
	return conditions
}

func describeHost(host string) string {
	if host == enforcement.Northd {
		return "in northd"
	}
	return "on the host " + host
}

func (c *controller) faultsOn(r *derive.Run, key objects.Key) (found []refusal) {
	subjects := []objects.Key{key}
	if key.Namespace != "" && key.Kind != objects.KindPod {
		subjects = append(subjects, enforcement.AllOf(key.Namespace))
	}
	for _, subject := range subjects {
		for place, cause := range c.hostFaults.All(r, subject) {
			found = append(found, refuse(objects.ReasonHostFault, "not in force %s: %s", describeHost(place.host), cause))
		}
	}
	return found
}

// stallsOn leaves out the hosts that got the object before they stalled, as their flows stay.
func (c *controller) stallsOn(r *derive.Run, object objects.Object) (found []refusal) {
	key := object.Key()
	own, concernsHosts := scopeOf(key)
	if !concernsHosts {
		return nil
	}
	for _, scope := range []objects.Key{everyObject, own} {
		for place, s := range c.stalls.All(r, scope) {
			last, _ := c.edits.Get(r, key)
			isMissed := key == objects.KindNode.Named(place.host) || !last.at.Before(s.since)
			if isMissed && c.isSubject(r, key, place.pod, s.podLabels) {
				found = append(found, refuse(objects.ReasonHostNotReady, "not in force %s: %s", describeHost(place.host), s.cause))
			}
		}
	}
	return slices.Compact(found)
}

// isSubject is false only for a Pod that a policy does not select.
func (c *controller) isSubject(r *derive.Run, key, pod objects.Key, labels map[string]string) bool {
	if pod.Name == "" {
		return true
	}
	policy, isPolicy := c.parsedPolicies.Get(r, key)
	if !isPolicy {
		return true
	}
	namespace, _ := c.namespaces.Get(r, pod.Namespace)
	return policy.Subject.Pods.Matches(labels) && policy.Subject.Namespaces.Matches(namespace.labels)
}
