package plan

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"kiln/agent/objects"
)

// A crowd is stand-ins by their keys.
type crowd struct {
	pods map[objects.Key]*objects.Pod
	// given has the manifests' own Pods by namespace.
	given map[string][]*objects.Pod
	// namespaces has the labels of all that the objects name. madeUp has those that none does.
	namespaces map[string]map[string]string
	madeUp     map[string]bool
}

// standInsFor returns a Pod, and if need be a Namespace, for each selector of a policy that finds none.
// Manifests without any Pod also get one for each Service, Assertion, Subnet and namespace.
func standInsFor(all []objects.Object) (list []objects.Object) {
	c := crowd{
		pods: map[objects.Key]*objects.Pod{}, given: map[string][]*objects.Pod{},
		namespaces: map[string]map[string]string{}, madeUp: map[string]bool{},
	}
	c.addNamespace(objects.DefaultNamespace, nil)
	for _, object := range all {
		c.addNamespace(object.Key().Namespace, nil)
		switch o := object.(type) {
		case *objects.Namespace:
			c.addNamespace(o.Name, o.Labels)
		case *objects.Pod:
			c.given[o.Namespace] = append(c.given[o.Namespace], o)
		}
		for _, set := range setsOf(object) {
			c.addNamespace(set.Namespaces.MatchLabels[objects.NameLabel], nil)
		}
	}
	if len(c.given) == 0 {
		c.addBystanders(all)
	}
	for _, object := range all {
		if _, isPolicy := object.(objects.PolicyObject); isPolicy || len(c.given) == 0 {
			for _, set := range setsOf(object) {
				c.addFor(set, portsOf(object))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.madeUp)) {
		list = append(list, &objects.Namespace{Meta: objects.Meta{Name: name, Labels: c.namespaces[name]}})
	}
	for _, key := range slices.SortedFunc(maps.Keys(c.pods), objects.Key.Compare) {
		list = append(list, c.pods[key])
	}
	return list
}

func (c crowd) addBystanders(all []objects.Object) {
	for namespace := range c.namespaces {
		c.add(namespace, "other", nil, nil)
	}
	for _, object := range all {
		if subnet, ok := object.(*objects.Subnet); ok && subnet.Name != objects.JoinSubnet && subnet.Name != objects.DefaultSubnet {
			namespace := append(slices.Clone(subnet.Spec.Namespaces), objects.DefaultNamespace)[0]
			c.add(namespace, "in-"+subnet.Name, nil, nil).Annotations = map[string]string{objects.AnnotationSubnet: subnet.Name}
		}
	}
}

func (c crowd) addNamespace(name string, labels map[string]string) {
	if name == "" {
		return
	}
	if c.namespaces[name] == nil {
		c.namespaces[name] = map[string]string{objects.NameLabel: name}
	}
	maps.Copy(c.namespaces[name], labels)
}

func setsOf(object objects.Object) (sets []objects.PodSet) {
	switch o := object.(type) {
	case objects.PolicyObject:
		p := o.Policy()
		sets = append(sets, p.Subject)
		for _, rule := range slices.Concat(p.Rules[objects.Ingress], p.Rules[objects.Egress]) {
			sets = append(sets, rule.Pods...)
		}
	case *objects.Assertion:
		sets = podsOfAssertion(o)
	case *objects.Service:
		pods := objects.Selector{MatchLabels: o.Spec.Selector}
		sets = append(sets, objects.PodSet{Namespaces: objects.InNamespace(o.Namespace), Pods: pods})
	}
	return sets
}

// portsOf returns the names of ports that an object uses. Nothing says their numbers.
func portsOf(object objects.Object) (names []string) {
	if p, isPolicy := object.(objects.PolicyObject); isPolicy {
		rules := p.Policy().Rules
		for _, rule := range slices.Concat(rules[objects.Ingress], rules[objects.Egress]) {
			for _, port := range rule.Ports {
				names = append(names, port.Name)
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// exampleOf returns labels that a selector finds, and a name that tells of them.
func exampleOf(s objects.Selector) (labels map[string]string, name string) {
	const longest = 60
	labels = maps.Collect(maps.All(s.MatchLabels))
	for _, r := range s.MatchExpressions {
		if r.Operator == "In" || r.Operator == "Exists" {
			labels[r.Key] = append(slices.Clone(r.Values), "any")[0]
		}
	}
	var words []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		words = append(words, key, labels[key])
	}
	name = notInNames.ReplaceAllString(strings.ToLower(strings.Join(words, "-")), "-")
	return labels, cmp.Or(strings.Trim(name[max(0, len(name)-longest):], "-"), "other")
}

func (c crowd) addFor(set objects.PodSet, ports []string) {
	namespaces := []string{set.Namespaces.MatchLabels[objects.NameLabel]}
	if namespaces[0] == "" {
		namespaces = slices.DeleteFunc(slices.Collect(maps.Keys(c.namespaces)), func(name string) bool {
			return !set.Namespaces.Matches(c.namespaces[name])
		})
	}
	if len(namespaces) == 0 {
		labels, name := exampleOf(set.Namespaces)
		name = cmp.Or(labels[objects.NameLabel], name)
		if c.namespaces[name] == nil {
			c.madeUp[name] = true
		}
		c.addNamespace(name, labels)
		namespaces = []string{name}
	}
	for _, namespace := range namespaces {
		if slices.ContainsFunc(c.given[namespace], func(pod *objects.Pod) bool { return set.Pods.Matches(pod.Labels) }) {
			return
		}
	}
	labels, name := exampleOf(set.Pods)
	for _, namespace := range namespaces {
		c.add(namespace, name, labels, ports)
	}
}

// firstMadeUpPort is the number of a stand-in's first named port.
const firstMadeUpPort = 60001

func (c crowd) add(namespace, name string, labels map[string]string, ports []string) *objects.Pod {
	pod := &objects.Pod{Meta: objects.Meta{Namespace: namespace, Name: name, Labels: labels}}
	pod.Spec.NodeName = anyNode
	pod = cmp.Or(c.pods[pod.Key()], pod)
	c.pods[pod.Key()] = pod
	for _, port := range ports {
		if !slices.ContainsFunc(pod.Spec.Ports, func(p objects.NamedPort) bool { return p.Name == port }) {
			pod.Spec.Ports = append(pod.Spec.Ports, objects.NamedPort{Name: port, Number: uint16(firstMadeUpPort + len(pod.Spec.Ports))})
		}
	}
	return pod
}
