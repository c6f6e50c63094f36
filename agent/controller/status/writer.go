package status

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// A HostReports knows what the hosts have in force.
type HostReports interface {
	// Amend makes Ready false for an object that the controller has accepted, and some host does not have in force.
	Amend(r *derive.Run, object objects.Object, conditions objects.Conditions) objects.Conditions
}

// A Writer takes what is to be written to the objects.
type Writer struct {
	// Findings is what the evaluator has made of assertions and staged policies.
	Findings *derive.Input[objects.Key, objects.Finding]

	wantedPatches *derive.Collector[objects.Key, objects.Patch]
	wantedIPs     *derive.Collector[objects.Key, *objects.IP]

	engine      *derive.Engine
	site        site.Site
	ipObjects   *derive.Table[objects.Key, *objects.IP]
	panics      *derive.Input[rows.Only, map[string]string]
	hostReports HostReports
}

// NewWriter returns one to which rules can write until Close.
func NewWriter(engine *derive.Engine, site site.Site, ipObjects *derive.Table[objects.Key, *objects.IP],
	panics *derive.Input[rows.Only, map[string]string], hostReports HostReports,
) *Writer {
	w := &Writer{engine: engine, site: site, ipObjects: ipObjects, panics: panics, hostReports: hostReports}
	w.wantedPatches = derive.NewCollector[objects.Key, objects.Patch](w.engine, "patch")
	w.wantedIPs = derive.NewCollector[objects.Key, *objects.IP](w.engine, "IP")
	w.Findings = derive.NewInput[objects.Key, objects.Finding](w.engine, "finding")
	return w
}

// Maintain makes the objects that are wanted, and removes the others that are the controller's.
func Maintain[T objects.Object](w *Writer, wanted, present *derive.Table[objects.Key, T], isOurs func(T) bool, content func(T) string) {
	if !w.site.Decides {
		return
	}
	derive.Each(wanted, "wanted object", func(r *derive.Run, key objects.Key, want T) {
		if have, exists := present.Get(r, key); !exists {
			w.wantedPatches.Emit(r, key, objects.Patch{Key: key, Put: want})
		} else if content(have) != content(want) && isOurs(have) {
			w.wantedPatches.Emit(r, key, objects.Patch{Key: key, UID: have.Metadata().UID, Put: want})
		}
	})
	derive.Each(present, "unwanted object", func(r *derive.Run, key objects.Key, have T) {
		if isOurs(have) && !wanted.Has(r, key) {
			w.wantedPatches.Emit(r, key, objects.Patch{Key: key, UID: have.Metadata().UID, Remove: true})
		}
	})
}

// ConditionsOf adds the conditions that any object may have, and reports each
// that does not hold.
func (w *Writer) ConditionsOf(r *derive.Run, object objects.Object, conditions ...objects.Condition) objects.Conditions {
	if found := object.Unsupported(); len(found) > 0 && object.Metadata().HasValidSpec() {
		conditions = append(conditions, objects.DescribeUnsupported(found))
	}
	if hosts := object.Metadata().Disagreement; hosts != "" {
		differ := Refuse(objects.ReasonSourcesDiffer, "the hosts %s declare it differently, so it stays as it was", hosts)
		conditions = append(conditions, differ.Condition(objects.ConditionSourcesAgree))
	}
	// The file itself is valid, so its host raises nothing.
	if refusal := object.Metadata().RefusedEdit; strings.HasSuffix(refusal, objects.ErrWouldLift.Error()) {
		r.Problem("%s", refusal)
	}
	for _, condition := range conditions {
		if condition.IsNotice() {
			r.Notice("%s", condition.Message)
		} else if condition.Status == objects.False && !condition.IsMeant() {
			r.Problem("%s", condition.Message)
		}
	}
	return w.hostReports.Amend(r, object, withRefusedEdit(object, w.withPanic(r, object, conditions)))
}

// Patch emits the part of p that the object lacks.
func (w *Writer) Patch(r *derive.Run, object objects.Object, status objects.Status, p objects.Patch) {
	meta := object.Metadata()
	if p.Status != nil && (reflect.DeepEqual(status, p.Status) || objects.TextOf(status) == objects.TextOf(p.Status)) {
		p.Status = nil
	}
	if p.Hold != nil && *p.Hold == meta.Held {
		p.Hold = nil
	}
	maps.DeleteFunc(p.Annotations, func(key, value string) bool { return meta.Annotations[key] == value })
	if len(p.Annotations) == 0 {
		p.Annotations = nil
	}
	if !reflect.ValueOf(p).IsZero() && w.site.MayPatch(object.Key()) {
		p.Key, p.UID = object.Key(), meta.UID
		w.wantedPatches.Emit(r, p.Key, p)
	}
}

// withPanic keeps an object from being Ready while what is in force of it may be an older spec.
func (w *Writer) withPanic(r *derive.Run, object objects.Object, conditions objects.Conditions) objects.Conditions {
	panics := w.panics.OrZero(r, rows.Only{})
	if len(panics) == 0 {
		return conditions
	}
	message := panics[object.Key().String()]
	for i, condition := range conditions {
		if message != "" && condition.Type == objects.ConditionReady {
			conditions[i] = Refuse(objects.ReasonNotEnforced, "%s", message).Condition(objects.ConditionReady)
		}
	}
	return conditions
}

// withRefusedEdit makes an object show that its manifest is no longer what is in force. The host that has the file raises the fault.
func withRefusedEdit(object objects.Object, conditions objects.Conditions) objects.Conditions {
	meta := object.Metadata()
	if meta.RefusedEdit == "" {
		return conditions
	}
	refused := Refuse(objects.ReasonInvalid, "%s; the last valid version stays in force", meta.RefusedEdit)
	others := slices.DeleteFunc(slices.Clone(conditions), func(c objects.Condition) bool {
		return c.Type == objects.ConditionValidated || c.Type == objects.ConditionReady
	})
	return append(objects.Conditions{refused.Condition(objects.ConditionValidated), refused.Condition(objects.ConditionReady)}, others...)
}

// Close returns what the objects lack. It comes after all rules that write to them.
func (w *Writer) Close() *derive.Table[objects.Key, objects.Patch] {
	w.maintainIPs()
	return derive.Unique(w.wantedPatches)
}

// WantIP has an IP object exist. Those of kiln's that no rule wants are deleted.
func (w *Writer) WantIP(r *derive.Run, ip *objects.IP) { w.wantedIPs.Emit(r, ip.Key(), ip) }

// Annotate sets an annotation that is this site's own, even on an object that it may not patch otherwise.
func (w *Writer) Annotate(r *derive.Run, object objects.Object, key, value string) {
	if meta := object.Metadata(); meta.Annotations[key] != value {
		w.wantedPatches.Emit(r, object.Key(), objects.Patch{Key: object.Key(), UID: meta.UID, Annotations: map[string]string{key: value}})
	}
}
