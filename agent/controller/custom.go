package controller

import (
	"cmp"
	"time"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// An identity orders objects that want the same thing: the older wins.
type identity struct {
	key     objects.Key
	created time.Time
}

func (i identity) compare(other identity) int {
	return cmp.Or(i.created.Compare(other.created), i.key.Compare(other.key))
}

// accepted is the spec that counts of an object.
type accepted[S any] struct {
	identity
	uid  objects.UID
	spec S
}

// A custom is the objects of one kind, and the last valid spec of each that has had one.
type custom[S objects.CustomSpec, R any] struct {
	objects *derive.Table[objects.Key, *objects.Custom[S, R]]
	specs   *derive.Table[objects.Key, accepted[S]]
}

func readCustom[S objects.CustomSpec, R any](f *feed.Feed, kind objects.Kind) custom[S, R] {
	return readRestriction[S, R](f, kind, nil)
}

// readRestriction gives the spec closed to each object that has never had a valid one.
func readRestriction[S objects.CustomSpec, R any](f *feed.Feed, kind objects.Kind, closed *S) custom[S, R] {
	all := feed.LastValid(feed.Read[*objects.Custom[S, R]](f, kind))
	specs := derive.Map(all, "accepted "+string(kind), func(_ *derive.Run, key objects.Key, o *objects.Custom[S, R]) (accepted[S], bool) {
		a := accepted[S]{identity{key, o.Created}, o.UID, o.Spec}
		if !o.HasValidSpec() && closed != nil {
			a.spec = *closed
		}
		return a, o.HasValidSpec() || closed != nil
	})
	return custom[S, R]{all, specs}
}

// rejectionOf returns why an object's latest spec is invalid, if it is, and what holds instead.
func rejectionOf(o objects.Object, otherwise string) refusal {
	rejection := o.Metadata().Rejection
	switch {
	case rejection == nil:
		return refusal{}
	case rejection.IsReverted:
		return refuse(objects.ReasonInvalid, "%s; its last valid spec stays in force", rejection.Cause)
	case otherwise != "":
		return refuse(objects.ReasonInvalid, "%s; %s", rejection.Cause, otherwise)
	}
	return refuse(objects.ReasonInvalid, "%s", rejection.Cause)
}

// last returns the result that was last written, by which choices outlast a controller.
func (k custom[S, R]) last(r *derive.Run, key objects.Key) R {
	o, _ := k.objects.Get(r, key)
	return o.Status.Result
}

// A report is the status of an object that is being made.
type report[S objects.CustomSpec, R any] struct {
	objects.CustomStatus[S, R]
	key objects.Key
	// fault is why the latest spec is not the one in force, and state why that does not work in full.
	fault, state refusal
	// inUse keeps a deleted object.
	inUse *bool
}

// declareStatus has fill complete each object's report.
func (k custom[S, R]) declareStatus(c *controller, fill func(*derive.Run, *report[S, R])) {
	derive.Each(k.objects, "status", func(r *derive.Run, key objects.Key, o *objects.Custom[S, R]) {
		p := report[S, R]{key: key, fault: rejectionOf(o, "")}
		if o.HasValidSpec() {
			p.InForce = &o.Spec
		} else if k.specs.Has(r, key) {
			p.fault = rejectionOf(o, "until that is mended, it denies all")
		}
		fill(r, &p)
		p.state = cmp.Or(p.fault, p.state)
		if !c.mayPatch(key) {
			return
		}
		hold := p.inUse != nil && (*p.inUse || !o.Terminating())
		if hold && o.Terminating() {
			p.state = refuse(objects.ReasonTerminating, "it is deleted, and stays only while it is in use")
		}
		p.Conditions = c.conditionsOf(r, o, p.fault.condition(objects.ConditionValidated), p.state.condition(objects.ConditionReady))
		c.patch(r, o, o.Status, objects.Patch{Status: p.CustomStatus, Hold: &hold})
	})
}

// outcome picks one of the two words that OVN-Kubernetes has for a kind's status.
func (p *report[S, R]) outcome(good, bad string) objects.Outcome {
	if trouble := cmp.Or(p.fault, p.state); trouble.reason != "" {
		return objects.Outcome{Status: bad, Messages: []string{trouble.message}}
	}
	return objects.Outcome{Status: good}
}
