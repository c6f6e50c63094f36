package objects

const KindStatefulSet Kind = "StatefulSet"

var _ = define(Descriptor[*StatefulSet]{
	Kind: KindStatefulSet, Group: "apps", Versions: v1, Plural: "statefulsets", Namespaced: true,
	New: func() *StatefulSet { return new(StatefulSet) },
	Columns: []Column[*StatefulSet]{
		nameColumn[*StatefulSet](),
		sourceColumn[*StatefulSet](),
	},
})

// StatefulSet says for which of its Pods an address is kept.
type StatefulSet struct {
	Meta `json:"metadata"`
	Spec StatefulSetSpec `json:"spec"`
	plainObject
}

// StatefulSetSpec is the numbers of its Pods.
type StatefulSetSpec struct {
	Replicas int `json:"replicas"`
	Ordinals struct {
		Start int `json:"start,omitzero"`
	} `json:"ordinals,omitzero"`
}

// Key implements Object.
func (s *StatefulSet) Key() Key { return Key{KindStatefulSet, s.Namespace, s.Name} }

// MarshalJSON implements Object.
func (s *StatefulSet) MarshalJSON() ([]byte, error) {
	type plain StatefulSet
	return marshalObject(KindStatefulSet, (*plain)(s))
}
