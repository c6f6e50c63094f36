// Package inforce keeps an object from being Ready while a host that it concerns does not have it in force.
package inforce

import (
	"reflect"
	"slices"
	"time"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/match"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/enforcement"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/ovsdb"
)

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

// Reports is what the hosts say of objects that they do not have in force.
type Reports struct {
	// Stalled holds the hosts that take no changes.
	Stalled   *derive.Table[string, struct{}]
	standings *derive.Input[string, enforcement.Standing]
	// hasOlderHosts has no entry until the hosts have been heard.
	hasOlderHosts *derive.Input[rows.Only, bool]
	lastNews      *enforcement.News
	edits         *derive.Table[objects.Key, edit]
	hostFaults    *derive.Index[objects.Key, objectOnHost, string]
	stalls        *derive.Index[objects.Key, stallKey, stall]

	engine           *derive.Engine
	feed             *feed.Feed
	site             site.Site
	parsedPolicies   *derive.Table[objects.Key, objects.Policy]
	presentEndpoints *derive.Table[objects.Key, *endpoint.Endpoint]
	namespaceLabels  *derive.Table[string, match.Labelled]
	layouts          *derive.Table[string, *objects.Layout]
}

// New returns reports that say nothing until they Hear.
func New(engine *derive.Engine, feed *feed.Feed, site site.Site, parsedPolicies *derive.Table[objects.Key, objects.Policy],
	presentEndpoints *derive.Table[objects.Key, *endpoint.Endpoint], namespaceLabels *derive.Table[string, match.Labelled],
	layouts *derive.Table[string, *objects.Layout],
) *Reports {
	rp := &Reports{
		engine: engine, feed: feed, site: site, parsedPolicies: parsedPolicies, presentEndpoints: presentEndpoints,
		namespaceLabels: namespaceLabels, layouts: layouts,
	}
	rp.standings = derive.NewInput[string, enforcement.Standing](rp.engine, "host's standing")
	rp.Stalled = derive.Where(rp.standings.Table, "host is stalled", func(s enforcement.Standing) bool { return s.Obstacle != "" })
	rp.hasOlderHosts = derive.NewInput[rows.Only, bool](rp.engine, "older hosts")
	faults := derive.NewCollector[objectOnHost, string](rp.engine, "host's fault")
	derive.Each(rp.standings.Table, "host's faults", func(r *derive.Run, host string, s enforcement.Standing) {
		for object, cause := range s.Faults {
			faults.Emit(r, objectOnHost{object: object, host: host}, cause)
		}
	})
	rp.hostFaults = derive.NewIndex(derive.Unique(faults), func(key objectOnHost, _ string) (objects.Key, bool) { return key.object, true })
	if rp.site.Decides {
		rp.declareEdits()
		rp.declareStalls()
	}
	return rp
}

func (rp *Reports) declareEdits() {
	kinds := slices.DeleteFunc(objects.Kinds(), func(kind objects.Kind) bool {
		_, concernsHosts := scopeOf(kind.Named(""))
		return !concernsHosts || kind == objects.KindNode
	})
	rp.edits = feed.Select(rp.feed, func(object objects.Object) (edit, bool) {
		meta := object.Metadata()
		// Kubernetes counts no generations of a Service, and none for annotations.
		spec := reflect.ValueOf(object).Elem().FieldByName("Spec").Interface()
		next := edit{
			uid: meta.UID, content: ovsdb.DeriveUUID([]byte(objects.TextOf(spec) + objects.TextOf(meta.Annotations))), at: time.Now(),
		}
		last, isKnown := rp.edits.Peek(object.Key())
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
	switch key.Kind.Resource().Concerns {
	case objects.ItsOwnHosts:
		return key, true
	case objects.HostsOfNamespace:
		return objects.KindNamespace.Named(key.Namespace), true
	case objects.HostsOfPods:
		return everyPod, true
	case objects.AllHosts:
		return everyNode, true
	}
	return scope, false
}

func (rp *Reports) declareStalls() {
	podsOn := derive.NewIndex(rp.presentEndpoints, func(_ objects.Key, e *endpoint.Endpoint) (string, bool) {
		pod, isWorkload := e.Pod()
		if !isWorkload || e.IsFurther() {
			return "", false
		}
		return pod.Spec.NodeName, pod.Spec.NodeName != "" && !pod.Spec.HostNetwork
	})
	stalls := derive.NewCollector[stallKey, stall](rp.engine, "stalled host")
	derive.Each(rp.standings.Table, "stalled host", func(r *derive.Run, host string, s enforcement.Standing) {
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
		for key, e := range podsOn.All(r, host) {
			pod := e.Object.(*objects.Pod)
			scopes := []objects.Key{everyPod, objects.KindNamespace.Named(key.Namespace)}
			for _, port := range pod.Ports() {
				l, exists := rp.layouts.Get(r, port.Subnet)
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
	rp.stalls = derive.NewIndex(derive.Unique(stalls), func(key stallKey, _ stall) (objects.Key, bool) { return key.scope, true })
}

// Hear gives the engine what is new on the board.
func (rp *Reports) Hear(news *enforcement.News) {
	if news != nil && news != rp.lastNews {
		rp.lastNews = news
		rp.standings.Replace(news.Standings)
		rp.hasOlderHosts.Set(rows.Only{}, news.HasOlderHosts)
	}
}

// Amend implements status.HostReports.
func (rp *Reports) Amend(r *derive.Run, object objects.Object, conditions objects.Conditions) objects.Conditions {
	key := object.Key()
	if !rp.site.MayPatch(key) || conditions.Get(objects.ConditionReady).Status == objects.False {
		return conditions
	}
	stored := objects.ConditionsOf(object).Get(objects.ConditionReady)
	candidates := slices.Concat(rp.faultsOn(r, key), rp.stallsOn(r, object))
	// The host that is named stays so, or each host that joins it would cost a write.
	named := status.Refusal{Reason: stored.Reason, Message: stored.Message}
	switch {
	case slices.Contains(candidates, named):
	case len(candidates) > 0:
		named = candidates[0]
	case !stored.IsOfHost() || rp.hasOlderHosts.Has(r, rows.Only{}):
		return conditions
	}
	// A zone would hear its own echo.
	if rp.site.Decides {
		r.Problem("%s", named.Message)
	}
	if key.Kind == objects.KindService {
		// An older kiln takes away the node ports and routes of a Service that is not Ready.
		hasOlderHosts := rp.hasOlderHosts.OrZero(r, rows.Only{})
		if hasOlderHosts {
			return conditions
		}
	}
	ready := named.Condition(objects.ConditionReady)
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

func (rp *Reports) faultsOn(r *derive.Run, key objects.Key) (found []status.Refusal) {
	subjects := []objects.Key{key}
	if key.Namespace != "" && key.Kind != objects.KindPod {
		subjects = append(subjects, enforcement.AllOf(key.Namespace))
	}
	for _, subject := range subjects {
		for place, cause := range rp.hostFaults.All(r, subject) {
			found = append(found, status.Refuse(objects.ReasonHostFault, "not in force %s: %s", describeHost(place.host), cause))
		}
	}
	return found
}

// stallsOn leaves out the hosts that got the object before they stalled, as their flows stay.
func (rp *Reports) stallsOn(r *derive.Run, object objects.Object) (found []status.Refusal) {
	key := object.Key()
	own, concernsHosts := scopeOf(key)
	if !concernsHosts {
		return nil
	}
	for _, scope := range []objects.Key{everyObject, own} {
		for place, s := range rp.stalls.All(r, scope) {
			last := rp.edits.OrZero(r, key)
			isMissed := key == objects.KindNode.Named(place.host) || !last.at.Before(s.since)
			if isMissed && rp.isSubject(r, key, place.pod, s.podLabels) {
				found = append(found, status.Refuse(objects.ReasonHostNotReady, "not in force %s: %s", describeHost(place.host), s.cause))
			}
		}
	}
	return slices.Compact(found)
}

// isSubject is false only for a Pod that a policy does not select.
func (rp *Reports) isSubject(r *derive.Run, key, pod objects.Key, labels map[string]string) bool {
	if pod.Name == "" {
		return true
	}
	policy, isPolicy := rp.parsedPolicies.Get(r, key)
	if !isPolicy {
		return true
	}
	namespace := rp.namespaceLabels.OrZero(r, pod.Namespace)
	return policy.Subject.Pods.Matches(labels) && policy.Subject.Namespaces.Matches(namespace.Labels)
}

// WatchEdits has note called with the time of each new spec.
func (rp *Reports) WatchEdits(note func(time.Time)) {
	if rp.edits != nil {
		rp.edits.Watch(func(change derive.Change[objects.Key, edit]) { note(change.New.at) })
	}
}
