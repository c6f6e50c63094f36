package suggest

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"go4.org/netipx"

	"kiln/agent/objects"
)

// A Policy is a NetworkPolicy, with only the fields that a suggestion has.
type Policy struct {
	APIVersion string       `json:"apiVersion" yaml:"apiVersion"`
	Kind       objects.Kind `json:"kind" yaml:"kind"`
	Metadata   Metadata     `json:"metadata" yaml:"metadata"`
	Spec       Spec         `json:"spec" yaml:"spec"`
}

// Metadata is as in Kubernetes, and so are the types that follow.
type Metadata struct {
	Name        string            `json:"name" yaml:"name"`
	Namespace   string            `json:"namespace" yaml:"namespace"`
	Annotations map[string]string `json:"annotations,omitempty" yaml:"annotations,omitempty"`
}

// Spec isolates some Pods.
type Spec struct {
	PodSelector Selector            `json:"podSelector" yaml:"podSelector,flow"`
	PolicyTypes []objects.Direction `json:"policyTypes" yaml:"policyTypes,flow"`
	Ingress     []Rule              `json:"ingress,omitempty" yaml:"ingress,omitempty"`
	Egress      []Rule              `json:"egress,omitempty" yaml:"egress,omitempty"`
}

// A Rule always has peers and ports.
type Rule struct {
	From  []Peer `json:"from,omitempty" yaml:"from,omitempty"`
	To    []Peer `json:"to,omitempty" yaml:"to,omitempty"`
	Ports []Port `json:"ports" yaml:"ports,flow"`
}

// A Peer is Pods, or a network.
type Peer struct {
	NamespaceSelector *Selector `json:"namespaceSelector,omitzero" yaml:"namespaceSelector,omitempty,flow"`
	PodSelector       *Selector `json:"podSelector,omitzero" yaml:"podSelector,omitempty,flow"`
	IPBlock           *Block    `json:"ipBlock,omitzero" yaml:"ipBlock,omitempty,flow"`
}

// A Block is a network.
type Block struct {
	CIDR string `json:"cidr" yaml:"cidr"`
}

// A Port may be a range.
type Port struct {
	Protocol string `json:"protocol" yaml:"protocol"`
	Port     uint16 `json:"port" yaml:"port"`
	EndPort  uint16 `json:"endPort,omitzero" yaml:"endPort,omitempty"`
}

// A Selector tests labels.
type Selector struct {
	MatchLabels      map[string]string `json:"matchLabels,omitempty" yaml:"matchLabels,omitempty"`
	MatchExpressions []Requirement     `json:"matchExpressions,omitempty" yaml:"matchExpressions,omitempty"`
}

// A Requirement is In or DoesNotExist.
type Requirement struct {
	Key      string   `json:"key" yaml:"key"`
	Operator string   `json:"operator" yaml:"operator"`
	Values   []string `json:"values,omitempty" yaml:"values,omitempty"`
}

// require makes it test that a key is as in some labels.
func (s *Selector) require(key string, labels map[string]string) {
	value, exists := labels[key]
	if !exists {
		s.MatchExpressions = append(s.MatchExpressions, Requirement{Key: key, Operator: "DoesNotExist"})
		return
	}
	if s.MatchLabels == nil {
		s.MatchLabels = map[string]string{}
	}
	s.MatchLabels[key] = value
}

// join makes one selector of those that only ask for different values of one key.
func join(selectors []Selector) (list []Selector) {
	values := map[string][]string{}
	for _, s := range selectors {
		if len(s.MatchLabels) != 1 || len(s.MatchExpressions) > 0 {
			list = append(list, s)
			continue
		}
		for key, value := range s.MatchLabels {
			values[key] = append(values[key], value)
		}
	}
	for key, some := range values {
		if len(some) == 1 {
			list = append(list, Selector{MatchLabels: map[string]string{key: some[0]}})
			continue
		}
		slices.Sort(some)
		list = append(list, Selector{MatchExpressions: []Requirement{{Key: key, Operator: "In", Values: some}}})
	}
	slices.SortFunc(list, func(a, b Selector) int { return cmp.Compare(objects.TextOf(a), objects.TextOf(b)) })
	return list
}

// blocks joins neighbours, and adds no address.
func blocks(addresses []netip.Addr) (list []Peer) {
	var builder netipx.IPSetBuilder
	for _, ip := range addresses {
		builder.Add(ip)
	}
	set, _ := builder.IPSet() // it leaves out what is no address
	for _, network := range set.Prefixes() {
		list = append(list, Peer{IPBlock: &Block{CIDR: network.String()}})
	}
	return list
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// newPolicy names it after its Pods. The prefix keeps it from replacing a policy that someone has written.
func newPolicy(namespace string, spec Spec, isStaged bool) Policy {
	const longest = 48
	var words []string
	for _, key := range slices.SortedFunc(maps.Keys(spec.PodSelector.MatchLabels), byMeaning) {
		words = append(words, spec.PodSelector.MatchLabels[key])
	}
	for _, r := range spec.PodSelector.MatchExpressions {
		words = append(words, r.Values...)
	}
	name := notInNames.ReplaceAllString(strings.ToLower(strings.Join(words, "-")), "-")
	name = cmp.Or(strings.Trim(name[:min(len(name), longest)], "-"), "unlabelled")
	p := Policy{
		APIVersion: objects.KindNetworkPolicy.APIVersions()[0], Kind: objects.KindNetworkPolicy,
		Metadata: Metadata{Name: "seen-" + name, Namespace: namespace}, Spec: spec,
	}
	if isStaged {
		p.Metadata.Annotations = map[string]string{objects.AnnotationMode: objects.ModeStaged}
	}
	return p
}

// nameAll sorts them, and numbers those with the same name. No name has a dot before that.
func nameAll(list []Policy) {
	slices.SortFunc(list, func(a, b Policy) int {
		return cmp.Or(cmp.Compare(a.Metadata.Name, b.Metadata.Name), cmp.Compare(objects.TextOf(a.Spec), objects.TextOf(b.Spec)))
	})
	counts := map[string]int{}
	for i := range list {
		name := list[i].Metadata.Name
		counts[name]++
		if counts[name] > 1 {
			list[i].Metadata.Name = fmt.Sprint(name, ".", counts[name])
		}
	}
}

// WriteYAML writes a manifest, with the notes as comments at its top.
func (s Suggestion) WriteYAML(w io.Writer) error {
	// A line break in a label would end the comment.
	printable := func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}
	for _, note := range s.Notes {
		_, err := fmt.Fprintln(w, "#", strings.Map(printable, note))
		if err != nil {
			return err
		}
	}
	if len(s.Policies) == 0 {
		return nil
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	for _, p := range s.Policies {
		err := encoder.Encode(p)
		if err != nil {
			return err
		}
	}
	return encoder.Close()
}
