package objects

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Kind is the type of an object, spelt as in a manifest.
type Kind string

// KindInterface is in no store. It names a Pod's further interface, or a gateway's.
const KindInterface Kind = "Interface"

// The API groups whose kinds need a CustomResourceDefinition.
const (
	KubeOVNGroup       = "kubeovn.io"
	PolicyGroup        = "policy.networking.k8s.io"
	OVNKubernetesGroup = "k8s.ovn.org"
	KilnGroup          = "kiln.internal"
)

var (
	customGroups  = []string{KubeOVNGroup, PolicyGroup, OVNKubernetesGroup, KilnGroup}
	builtInGroups = []string{"", "apps", "discovery.k8s.io", "networking.k8s.io", KubeVirtGroup}
)

var v1 = []string{"v1"}

// A Descriptor is all that the stores, the commands and `kiln manifests` know of a kind.
// The definition's schema follows from the type T, and the checks are its Validate.
type Descriptor[T Object] struct {
	Kind  Kind
	Group string
	// Versions have the same fields. The first is preferred.
	Versions   []string
	Plural     string
	ShortNames []string
	Namespaced bool
	// Only, if set, is the one object of the kind that kiln reads, or may read.
	Only Key

	// Declarable means that a manifest may hold one. Hosts and the controller make the others.
	Declarable bool
	// Restricts means that an object forbids traffic, or binds namespaces, so that its absence opens something.
	Restricts bool
	// IsRequired means that a cluster must have the kind's definition, and IsEssential that nothing can be decided without its objects.
	IsRequired, IsEssential bool
	// IsReadByNodes means that a host without the controller role reads it too.
	IsReadByNodes bool
	Concerns      Concern
	// Verbs are what the controller may do beside list, watch and write the status. One that holds deleted objects needs get and patch.
	Verbs []string

	// Printed are the columns of `kubectl get`, and Columns those of `kiln get`.
	Printed []PrinterColumn
	Columns []Column[T]
	// New returns an empty object.
	New func() T
}

// A Concern says which hosts must have an object in force before it is Ready.
type Concern int

// The concerns.
const (
	NoHosts Concern = iota
	// ItsOwnHosts are a Node itself, or the hosts of the Pods in a Subnet or a Vpc.
	ItsOwnHosts
	HostsOfNamespace
	HostsOfPods
	AllHosts
)

// A PrinterColumn is as in a CustomResourceDefinition.
type PrinterColumn struct{ Name, Type, Path string }

// A Resource is the descriptor of any kind.
type Resource Descriptor[Object]

var resources = map[Kind]Resource{}

// define makes a kind known. It is for the initializer of a variable in the kind's own file.
func define[T Object](d Descriptor[T]) Kind {
	r := Resource{
		Kind: d.Kind, Group: d.Group, Versions: d.Versions, Plural: d.Plural, ShortNames: d.ShortNames, Namespaced: d.Namespaced,
		Only: d.Only, Declarable: d.Declarable, Restricts: d.Restricts, IsRequired: d.IsRequired, IsEssential: d.IsEssential,
		IsReadByNodes: d.IsReadByNodes, Concerns: d.Concerns, Verbs: d.Verbs, Printed: d.Printed,
		New: func() Object { return d.New() },
	}
	for _, column := range d.Columns {
		r.Columns = append(r.Columns, Column[Object]{column.Heading, func(o Object) string { return column.Cell(o.(T)) }})
	}
	if err := d.check(); err != nil {
		panic(fmt.Sprintf("the descriptor of %q: %v", d.Kind, err))
	}
	resources[d.Kind] = r
	return d.Kind
}

// check finds what would otherwise fail much later, or take another kind's place.
func (d Descriptor[T]) check() error {
	if d.Kind == "" || d.Plural == "" || len(d.Versions) == 0 || d.New == nil {
		return errors.New("it needs a Kind, a Plural, Versions and New")
	}
	if len(d.Columns) == 0 {
		return errors.New("it needs Columns")
	}
	if !slices.Contains(builtInGroups, d.Group) && !slices.Contains(customGroups, d.Group) {
		return fmt.Errorf("the group %q is neither in builtInGroups nor in customGroups", d.Group)
	}
	for _, name := range append([]string{string(d.Kind), d.Plural}, d.ShortNames...) {
		other, err := ParseKind(name)
		if err == nil {
			return fmt.Errorf("the name %q is taken by %s", name, other)
		}
	}
	return nil
}

// Kinds returns every kind, in order of name.
func Kinds() []Kind { return slices.Sorted(maps.Keys(resources)) }

// Resource returns the zero Resource for a kind that kiln lacks.
func (k Kind) Resource() Resource { return resources[k] }

// Restricts is as in Descriptor.
func (k Kind) Restricts() bool { return k.Resource().Restricts }

// IsEssential is as in Descriptor. Such a kind's gap is never Unknown.
func (k Kind) IsEssential() bool { return k.Resource().IsEssential }

// IsCustom reports whether the kind needs a CustomResourceDefinition.
func (r Resource) IsCustom() bool { return slices.Contains(customGroups, r.Group) }

// IsOptional reports whether a cluster may lack the kind's definition.
func (r Resource) IsOptional() bool {
	return r.IsCustom() && !r.IsRequired || r.Group == KubeVirtGroup
}

// ParseKind reads a kind as it is typed on a command line: in any case, singular, plural or short.
func ParseKind(text string) (Kind, error) {
	isTyped := func(name string) bool {
		return strings.EqualFold(strings.ReplaceAll(text, "-", ""), strings.ReplaceAll(name, "-", ""))
	}
	var names []string
	for _, kind := range Kinds() {
		r := kind.Resource()
		if isTyped(string(kind)) || isTyped(r.Plural) || slices.ContainsFunc(r.ShortNames, isTyped) {
			return kind, nil
		}
		names = append(names, strings.ToLower(string(kind)))
	}
	return "", fmt.Errorf("unknown kind %q: expected one of %s", text, strings.Join(names, ", "))
}

// APIVersions returns each group and version that a manifest may give with the kind.
func (k Kind) APIVersions() (list []string) {
	for _, version := range k.Resource().Versions {
		list = append(list, strings.TrimPrefix(k.Resource().Group+"/"+version, "/"))
	}
	return list
}

// Namespaced reports whether objects of the kind live in a namespace.
func (k Kind) Namespaced() bool { return k.Resource().Namespaced }

// New returns an empty object of the kind, or nil for a kind that kiln lacks.
func (k Kind) New() Object {
	if r := k.Resource(); r.New != nil {
		return r.New()
	}
	return nil
}

// Named names an object of a kind that is not namespaced.
func (k Kind) Named(name string) Key { return Key{Kind: k, Name: name} }

// At is the inverse of Key.Path.
func (k Kind) At(path string) Key {
	if namespace, name, ok := strings.Cut(path, "/"); ok {
		return Key{k, namespace, name}
	}
	return k.Named(path)
}
