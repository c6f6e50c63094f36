package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"kiln/agent/controller"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/manifest"
	"kiln/agent/reach"
)

// Networks are the settings of those names.
type Networks struct{ Pod, Join, Service []netip.Prefix }

// Offline returns the model of a cluster that has only some manifests, with notes on what it has made up.
// The stand-ins for Pods are also for those that a later proposal speaks of.
func Offline(ctx context.Context, networks Networks, first manifest.Proposal, later ...manifest.Proposal) (*Model, []string, error) {
	settings := Settings{Settings: controller.Settings{ServiceCIDR: networks.Service}}
	m := NewModel(settings, reach.Network{Objects: embedded.NewSketch(nil).View().Objects})
	var all []objects.Object
	hasPods := false
	for _, p := range append(later, first) {
		m.hasTemplates = m.hasTemplates || len(p.Templates) > 0
		for _, d := range slices.Concat(p.Manifests, p.Invalid) {
			all = append(all, d.Object)
			hasPods = hasPods || d.Object.Key().Kind == objects.KindPod
		}
	}
	first = m.withNodePorts(first)
	m.builtIn = controller.BuiltIn(networks.Pod, networks.Join)
	var notes []string
	if !hasPods && !m.hasTemplates {
		pods := podsFor(all)
		m.builtIn = append(m.builtIn, pods...)
		notes = append(notes, fmt.Sprintf("the manifests have no Pods, so %d stand in: one for each selector, namespace and Subnet", len(pods)))
	}
	m.builtIn = append(m.builtIn, nodesFor(append(all, m.builtIn...))...)
	err := m.Objects.Override(ctx, &objects.Source{BuiltIn: m.builtIn})
	if err == nil {
		err = m.applyObjects(ctx, Change{Proposal: first}, new(Plan))
	}
	for _, f := range first.Faults {
		notes = append(notes, fmt.Sprint("before the change: ", f))
	}
	return m, notes, err
}

const anyNode = "any"

// nodesFor returns those that Pods or Machines name and no manifest has, or else one.
func nodesFor(all []objects.Object) (nodes []objects.Object) {
	isDeclared := map[string]bool{}
	for _, object := range all {
		if object.Key().Kind == objects.KindNode {
			isDeclared[object.Key().Name] = true
		} else if pod, isPod := object.(*objects.Pod); isPod && pod.Spec.NodeName != "" && !isDeclared[pod.Spec.NodeName] {
			isDeclared[pod.Spec.NodeName] = false
		}
	}
	if len(isDeclared) == 0 {
		isDeclared[anyNode] = false
	}
	for _, name := range slices.Sorted(maps.Keys(isDeclared)) {
		if !isDeclared[name] {
			nodes = append(nodes, &objects.Node{Meta: objects.Meta{Name: name, Annotations: map[string]string{objects.AnnotationChassis: name}}})
		}
	}
	return nodes
}

// A crowd is stand-ins by their keys.
type crowd struct {
	pods map[objects.Key]*objects.Pod
	// namespaces has the labels of all that the objects name.
	namespaces map[string]map[string]string
}

func podsFor(all []objects.Object) (list []objects.Object) {
	c := crowd{pods: map[objects.Key]*objects.Pod{}, namespaces: map[string]map[string]string{}}
	for _, object := range all {
		c.addNamespace(object.Key().Namespace, nil)
		if object.Key().Kind == objects.KindNamespace {
			c.addNamespace(object.Key().Name, object.Metadata().Labels)
		}
		for _, set := range setsOf(object) {
			c.addNamespace(set.Namespaces.MatchLabels[objects.NameLabel], nil)
		}
	}
	c.addNamespace(objects.DefaultNamespace, nil)
	for namespace := range c.namespaces {
		c.add(namespace, "other", nil, nil)
	}
	for _, object := range all {
		for _, set := range setsOf(object) {
			c.addFor(set, portsOf(object))
		}
		if subnet, ok := object.(*objects.Subnet); ok && subnet.Name != objects.JoinSubnet && subnet.Name != objects.DefaultSubnet {
			namespace := append(slices.Clone(subnet.Spec.Namespaces), objects.DefaultNamespace)[0]
			c.add(namespace, "in-"+subnet.Name, nil, nil).Annotations = map[string]string{objects.AnnotationSubnet: subnet.Name}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(c.pods), objects.Key.Compare) {
		list = append(list, c.pods[key])
	}
	return list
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
		sets = append(sets, objects.PodSet{Namespaces: objects.InNamespace(o.Namespace), Pods: objects.Selector{MatchLabels: o.Spec.Selector}})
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

func (c crowd) addFor(set objects.PodSet, ports []string) {
	labels := maps.Collect(maps.All(set.Pods.MatchLabels))
	for _, r := range set.Pods.MatchExpressions {
		if r.Operator == "In" || r.Operator == "Exists" {
			labels[r.Key] = append(slices.Clone(r.Values), "any")[0]
		}
	}
	var words []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		words = append(words, key, labels[key])
	}
	name := strings.Trim(notInNames.ReplaceAllString(strings.ToLower(strings.Join(words, "-")), "-"), "-")
	if namespace, isNamed := set.Namespaces.MatchLabels[objects.NameLabel]; isNamed {
		c.add(namespace, cmp.Or(name, "other"), labels, ports)
		return
	}
	for namespace, own := range c.namespaces {
		if set.Namespaces.Matches(own) {
			c.add(namespace, cmp.Or(name, "other"), labels, ports)
		}
	}
}

// firstMadeUpPort is the number of a stand-in's first named port.
const firstMadeUpPort = 60001

func (c crowd) add(namespace, name string, labels map[string]string, ports []string) *objects.Pod {
	const longest = 200
	pod := &objects.Pod{Meta: objects.Meta{Namespace: namespace, Name: strings.TrimRight(name[:min(len(name), longest)], "-"), Labels: labels}}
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
