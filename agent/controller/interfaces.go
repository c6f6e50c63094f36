package controller

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

type interfaceTables struct {
	// interfaces holds the further ones of the Pods that have any.
	interfaces *derive.Table[objects.Key, []*objects.Pod]
	// serving finds the Subnets of a provider.
	serving *derive.Index[string, string, string]
	// guests takes the clients that are in no store.
	guests *derive.Collector[objects.Key, client]
}

// declareInterfaces makes a client of each attachment that a Subnet serves. The others are other plugins'.
func (c *controller) declareInterfaces(stored *derive.Table[objects.Key, client]) {
	c.serving = derive.NewIndex(derive.Map(c.subnets, "provider", func(_ *derive.Run, _ string, s *objects.Subnet) (string, bool) {
		// An edit that is refused must not take the interfaces away.
		provider := cmp.Or(s.Status.InForce, &s.Spec).Provider
		return provider, provider != ""
	}), func(_, provider string) (string, bool) { return provider, true })
	c.interfaces = derive.Map(stored, "interfaces", func(r *derive.Run, key objects.Key, object client) (list []*objects.Pod, _ bool) {
		c.guests.Emit(r, key, object)
		pod, isPod := object.(*objects.Pod)
		if !isPod {
			return nil, false
		}
		attachments, _ := pod.Attachments()
		for _, a := range attachments {
			for _, provider := range []string{a.Network() + ".ovn", a.Network()} {
				view := pod.Interface(a, provider)
				served, _, _ := c.serving.First(r, provider)
				subnet := cmp.Or(view.Annotations[objects.AnnotationSubnet], served)
				if view.Annotations[objects.AnnotationSubnet] = subnet; subnet != "" && !slices.ContainsFunc(list, func(p *objects.Pod) bool { return p.Provider == view.Provider }) {
					list = append(list, view)
					c.guests.Emit(r, view.Key(), view)
					break
				}
			}
		}
		return list, len(list) > 0
	})
	c.present = derive.Unique(c.guests)
	c.present.Describe(objects.Key.String)
}

// onDefaultNetwork puts a Pod's first interface on the attachment that Multus uses for it, if a Subnet serves that.
func (c *controller) onDefaultNetwork(r *derive.Run, pod *objects.Pod) *objects.Pod {
	a, _ := pod.DefaultNetwork()
	if a == nil {
		return pod
	}
	for _, provider := range []string{a.Network() + ".ovn", a.Network()} {
		served, _, _ := c.serving.First(r, provider)
		view, isServed := pod.OnDefaultNetwork(provider, served)
		if isServed {
			return view
		}
	}
	return pod
}

// An end is one port of a gateway's router on a Subnet, which gets its addresses as a Pod does.
type end struct{ namespace, name, part string }

func (e end) pod() *objects.Pod {
	return &objects.Pod{Meta: objects.Meta{Name: e.name, Namespace: e.namespace}, Provider: e.part}
}

// A request is what an end asks for, as a Pod's annotations would.
type request struct{ subnet, addresses, pool string }

// uidFor returns what stands for the UID of a Pod. The port's MAC follows from it.
func (e end) uidFor(owner objects.UID, asked request) objects.UID {
	const spelling = "[]interface {}{%q, controller.end{namespace:%q, name:%q, part:%q}, " +
		"controller.request{subnet:%q, addresses:%q, pool:%q}}"
	return objects.UID(hashName("", fmt.Sprintf(spelling, owner, e.namespace, e.name, e.part, asked.subnet, asked.addresses, asked.pool)))
}

// addEnd gives up what the end has whenever it asks for something else.
func (c *controller) addEnd(r *derive.Run, e end, owner objects.UID, router, node string, asked request) {
	pod := e.pod()
	pod.Router, pod.UID = router, e.uidFor(owner, asked)
	pod.Annotations = map[string]string{objects.AnnotationSubnet: asked.subnet, objects.AnnotationIPAddress: asked.addresses, objects.AnnotationIPPool: asked.pool}
	if !c.isCentral() {
		pod.Spec.NodeName = node
	}
	// The IP object outlasts a Northbound that is lost.
	if ip, ok := c.ips.Get(r, objects.KindIP.Named(pod.PortName())); ok && ip.Spec.Record[uidKey] == string(pod.UID) {
		maps.Copy(pod.Annotations, ip.Spec.Record)
	}
	c.guests.Emit(r, pod.Key(), pod)
}

func (c *controller) assignmentOf(r *derive.Run, e end) assignment {
	a, _ := c.assignments.Get(r, e.pod().Key())
	return a
}

// routerPortOf names the router's side of an end.
func routerPortOf(e *objects.Pod) string { return e.Router + "-" + e.Provider }
