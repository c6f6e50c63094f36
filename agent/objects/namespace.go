package objects

const KindNamespace Kind = "Namespace"

var _ = define(Descriptor[*Namespace]{
	Kind: KindNamespace, Versions: v1, Plural: "namespaces",
	Declarable: true, IsEssential: true,
	New: func() *Namespace { return new(Namespace) },
	Columns: []Column[*Namespace]{
		nameColumn[*Namespace](),
		sourceColumn[*Namespace](),
	},
})

// Namespace groups Pods. A Pod's namespace need not exist as an object.
type Namespace struct {
	Meta `json:"metadata"`
}

// Key implements Object.
func (n *Namespace) Key() Key { return KindNamespace.Named(n.Name) }

// MarshalJSON implements Object.
func (n *Namespace) MarshalJSON() ([]byte, error) {
	type plain Namespace
	return marshalObject(KindNamespace, (*plain)(n))
}

// Validate implements Object.
func (n *Namespace) Validate() []FieldError {
	var errs fieldErrors
	errs.add("metadata.name", checkDNSName(n.Name))
	return errs
}

// Unsupported implements Object.
func (n *Namespace) Unsupported() []Unsupported {
	return unsupportedAnnotations(n.Annotations, AnnotationMulticast)
}
