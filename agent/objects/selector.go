package objects

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Selector is a label selector. The empty one selects everything.
type Selector struct {
	MatchLabels      map[string]string `json:"matchLabels,omitempty"`
	MatchExpressions []Requirement     `json:"matchExpressions,omitempty"`
}

// Requirement is one test of a Selector.
type Requirement struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator" enum:"In,NotIn,Exists,DoesNotExist"`
	Values   []string `json:"values,omitempty"`
}

// NameLabel is on every namespace, and holds its name.
const NameLabel = "kubernetes.io/metadata.name"

var operators = map[string]selection.Operator{
	"In": selection.In, "NotIn": selection.NotIn, "Exists": selection.Exists, "DoesNotExist": selection.DoesNotExist,
}

// Matches reports whether the labels pass all tests. None passes one with an unknown operator.
func (s Selector) Matches(set map[string]string) bool {
	if !labels.ValidatedSetSelector(s.MatchLabels).Matches(labels.Set(set)) {
		return false
	}
	for _, r := range s.MatchExpressions {
		// The error is about a key or a value that Kubernetes would not take as a label. A manifest may have such a one.
		requirement, _ := labels.NewRequirement(r.Key, operators[r.Operator], r.Values)
		if !requirement.Matches(labels.Set(set)) {
			return false
		}
	}
	return true
}

// Anchors returns labels, as key=value, of which whatever matches has one. There may be none.
func (s Selector) Anchors() (anchors []string) {
	if keys := slices.Sorted(maps.Keys(s.MatchLabels)); len(keys) > 0 {
		return []string{keys[0] + "=" + s.MatchLabels[keys[0]]}
	}
	if at := slices.IndexFunc(s.MatchExpressions, func(r Requirement) bool { return r.Operator == "In" }); at >= 0 {
		for _, value := range s.MatchExpressions[at].Values {
			anchors = append(anchors, s.MatchExpressions[at].Key+"="+value)
		}
	}
	return anchors
}

func (errs *fieldErrors) addSelector(field string, s *Selector) {
	if s == nil {
		return
	}
	for i, r := range s.MatchExpressions {
		place := fmt.Sprintf("%s.matchExpressions[%d]", field, i)
		errs.addChoice(place+".operator", r.Operator, "In", "NotIn", "Exists", "DoesNotExist")
		if needsValues := r.Operator == "In" || r.Operator == "NotIn"; needsValues != (len(r.Values) > 0) {
			errs.add(place+".values", fmt.Errorf("do not suit the operator %s", r.Operator))
		}
	}
}
