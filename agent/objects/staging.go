package objects

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// AnnotationMode stages a policy, if it is ModeStaged. Its values are words, as YAML would take a bare true for no text.
const AnnotationMode = "kiln/mode"

// The values of AnnotationMode. Any other counts as ModeEnforced.
const (
	ModeStaged   = "staged"
	ModeEnforced = "enforced"
)

// ConditionEnforced is present, and False, while a policy is staged.
const ConditionEnforced = "Enforced"

// ReasonStaged means that a policy is not enforced, as its author has asked.
const ReasonStaged Reason = "Staged"

// ErrWouldLift refuses an edit that stages a policy which is in force.
var ErrWouldLift = errors.New("the policy is in force, and " + AnnotationMode + ": " + ModeStaged +
	" never lifts one: stage a copy under another name, or delete the policy first")

// WouldLift reports whether a rejection, which may be nil, is of such an edit.
func (r *Rejection) WouldLift() bool {
	return r != nil && strings.HasPrefix(r.Cause, ErrWouldLift.Error())
}

// StageableKinds are those that AnnotationMode is for. A SecurityGroup is not among them:
// it is naming a group that closes an interface, so leaving the group out would open nothing and close more.
var StageableKinds = []Kind{KindNetworkPolicy, KindAdminPolicy, KindBaselinePolicy, KindClusterPolicy, KindEgressFirewall}

// AsksForStaging reports whether some annotations stage an object of the kind.
func (k Kind) AsksForStaging(annotations map[string]string) bool {
	return annotations[AnnotationMode] == ModeStaged && slices.Contains(StageableKinds, k)
}

// IsStaged reports whether an object asks for it, and its status does not show that it has been in force.
func IsStaged(o Object) bool {
	return o.Key().Kind.AsksForStaging(o.Metadata().Annotations) && !WasEnforced(o)
}

// WasEnforced reports whether a policy's status shows that it has been in force.
func WasEnforced(o Object) bool {
	// In Kubernetes this status is an annotation, which a copy of the policy takes along.
	if p, ok := o.(*NetworkPolicy); ok {
		return p.UID != "" && p.Status.EnforcedUID == p.UID
	}
	conditions := ConditionsOf(o)
	return conditions.Get(ConditionReady).Status != "" && conditions.Get(ConditionEnforced).Reason != ReasonStaged
}

// TrialOf returns the one in a policy's status, or nil.
func TrialOf(o Object) *Trial {
	switch p := o.(type) {
	case *NetworkPolicy:
		return p.Status.Staged
	case *ClusterPolicy:
		return p.Status.Staged
	case *EgressFirewall:
		return p.Status.Staged
	}
	return nil
}

// Unstaged returns a copy without the annotation.
func Unstaged[T Object](o T) T {
	value := reflect.New(reflect.TypeOf(o).Elem())
	value.Elem().Set(reflect.ValueOf(o).Elem())
	copied := value.Interface().(T)
	meta := copied.Metadata()
	meta.Annotations = maps.Clone(meta.Annotations)
	delete(meta.Annotations, AnnotationMode)
	return copied
}

// CheckMode returns the fault of a value that is misspelt. The policy stays valid, and is enforced.
func (m *Meta) CheckMode() error {
	value, isSet := m.Annotations[AnnotationMode]
	if !isSet || value == ModeStaged || value == ModeEnforced {
		return nil
	}
	return fmt.Errorf("%s: %.40q is neither %s nor %s, so the policy is ENFORCED", AnnotationMode, value, ModeStaged, ModeEnforced)
}

// IsMeant reports whether the condition fails only because someone has asked for that, or for the moment. It is then no problem.
func (c Condition) IsMeant() bool {
	return c.IsLeft() || c.Status == False && (c.Reason == ReasonStaged || c.Reason == ReasonPending)
}

// Trial is what a staged policy would have done, had it alone been enforced.
type Trial struct {
	// Generation is that of the spec which was tried.
	Generation int64 `json:"observedGeneration"`
	// WouldDrop has connections that were really made. HasMore means that the list is full.
	WouldDrop []Sighting `json:"wouldDrop,omitempty"`
	HasMore   bool       `json:"hasMore,omitzero"`
	// WouldClose and WouldOpen say in words what would change, whether it was seen or not.
	WouldClose []string `json:"wouldClose,omitempty"`
	WouldOpen  []string `json:"wouldOpen,omitempty"`
	// Caveats say why WouldDrop may lack some.
	Caveats []string `json:"caveats,omitempty"`
}

// A Sighting is the connections from one end to one port of another.
type Sighting struct {
	From        string    `json:"from"`
	To          string    `json:"to"`
	FromAddress string    `json:"fromAddress"`
	ToAddress   string    `json:"toAddress"`
	Protocol    string    `json:"protocol"`
	Port        uint16    `json:"port,omitzero"`
	FirstSeen   time.Time `json:"firstSeen"`
}

// A Finding is what the evaluator has made of one version of an assertion, or of a staged policy.
type Finding struct {
	UID     UID
	Trial   *Trial
	Verdict *AssertionVerdict
}
