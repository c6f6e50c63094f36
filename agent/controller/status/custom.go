package status

import (
	"cmp"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// Accepted is the spec that counts of an object.
type Accepted[S any] struct {
	Seniority
	UID  objects.UID
	Spec S
}

// A Kind is the objects of one kind, and the last valid spec of each that has had one.
type Kind[S objects.CustomSpec, R any] struct {
	Objects *derive.Table[objects.Key, *objects.Custom[S, R]]
	Specs   *derive.Table[objects.Key, Accepted[S]]
}

// Read is for a kind that restricts nothing.
func Read[S objects.CustomSpec, R any](f *feed.Feed, kind objects.Kind) Kind[S, R] {
	return ReadRestriction[S, R](f, kind, nil)
}

// ReadRestriction gives the spec closed to each object that has never had a valid one.
func ReadRestriction[S objects.CustomSpec, R any](f *feed.Feed, kind objects.Kind, closed *S) Kind[S, R] {
	if kind.Restricts() && closed == nil {
		panic(kind + " restricts, so it must be read with ReadRestriction and a spec that closes")
	}
	all := feed.LastValid(feed.Read[*objects.Custom[S, R]](f, kind))
	canBeStaged := slices.Contains(objects.StageableKinds, kind)
	if canBeStaged {
		all = feed.KeepInForce(f, all)
	}
	feed.FindLost(f, all)
	specs := derive.Map(all, "accepted "+string(kind), func(_ *derive.Run, key objects.Key, o *objects.Custom[S, R]) (Accepted[S], bool) {
		a := Accepted[S]{Seniority: Seniority{key, o.Created}, UID: o.UID, Spec: o.Spec}
		if !o.HasValidSpec() && closed != nil {
			a.Spec = *closed
		}
		return a, (o.HasValidSpec() || closed != nil) && !IsStaged(o)
	})
	return Kind[S, R]{all, specs}
}

// LastResult returns the result that was last written, by which choices outlast a controller.
func (k Kind[S, R]) LastResult(r *derive.Run, key objects.Key) R {
	o := k.Objects.Must(r, key)
	return o.Status.Result
}

// A Report is the status of an object that is being made.
type Report[S objects.CustomSpec, R any] struct {
	objects.CustomStatus[S, R]
	Key objects.Key
	// Fault is why the latest spec is not the one in force, and state why that does not work in full.
	Fault, State Refusal
	// InUse keeps a deleted object.
	InUse *bool
}

// DeclareStatus has fill complete each object's report.
func (k Kind[S, R]) DeclareStatus(w *Writer, fill func(*derive.Run, *Report[S, R])) {
	derive.Each(k.Objects, "status", func(r *derive.Run, key objects.Key, o *objects.Custom[S, R]) {
		p := Report[S, R]{Key: key, Fault: RejectionOf(o, "")}
		if o.HasValidSpec() {
			p.InForce = &o.Spec
		} else if k.Specs.Has(r, key) {
			p.Fault = RejectionOf(o, "until that is mended, it denies all")
		}
		fill(r, &p)
		p.State = cmp.Or(p.Fault, p.State)
		if !w.site.MayPatch(key) {
			return
		}
		hold := p.InUse != nil && (*p.InUse || !o.Terminating())
		if hold && o.Terminating() {
			p.State = Refuse(objects.ReasonTerminating, "it is deleted, and stays only while it is in use")
		}
		if IsStaged(o) {
			p.InForce = nil
			p.Conditions, p.Staged = w.Staged(r, o, "")
		} else {
			p.Conditions = w.ConditionsOf(r, o, p.Fault.Condition(objects.ConditionValidated), p.State.Condition(objects.ConditionReady))
		}
		w.Patch(r, o, o.Status, objects.Patch{Status: p.CustomStatus, Hold: &hold})
	})
}

// Outcome picks one of the two words that OVN-Kubernetes has for a kind's status.
func (p *Report[S, R]) Outcome(good, bad string) objects.Outcome {
	if trouble := cmp.Or(p.Fault, p.State); trouble.IsRefused() {
		return objects.Outcome{Status: bad, Messages: []string{trouble.Message}}
	}
	return objects.Outcome{Status: good}
}
