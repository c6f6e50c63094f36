package endpoint

import (
	"maps"

	"kiln/agent/controller/match"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// Namespaces is those that are declared, or that have a Pod.
type Namespaces struct {
	Labels *derive.Table[string, match.Labelled]
	// announced holds the Subnets, and Trusted the namespaces, for which an operator has said so.
	Trusted *derive.Table[string, struct{}]

	engine           *derive.Engine
	namespaceObjects *derive.Table[string, *objects.Namespace]
	endpoints        *Endpoints
}

// NewNamespaces includes those that exist only as the namespace of a Pod.
func NewNamespaces(engine *derive.Engine, namespaceObjects *derive.Table[string, *objects.Namespace], endpoints *Endpoints) *Namespaces {
	ns := &Namespaces{engine: engine, namespaceObjects: namespaceObjects, endpoints: endpoints}
	declared := ns.namespaceObjects
	ns.Trusted = derive.Where(declared, "trusted namespace", func(n *objects.Namespace) bool {
		return n.Annotations[objects.AnnotationTrusted] == "true"
	})
	names := derive.NewSet[string](ns.engine, "namespace")
	derive.Each(declared, "namespace", func(r *derive.Run, name string, _ *objects.Namespace) { names.Add(r, name) })
	derive.Each(ns.endpoints.Present, "namespace", func(r *derive.Run, key objects.Key, _ *Endpoint) {
		if key.Namespace != "" {
			names.Add(r, key.Namespace)
		}
	})
	derive.Each(ns.endpoints.FarPods, "namespace", func(r *derive.Run, key objects.Key, _ FarPod) { names.Add(r, key.Namespace) })
	ns.Labels = derive.Map(derive.Distinct(names), "namespace's labels",
		func(r *derive.Run, name string, _ struct{}) (match.Labelled, bool) {
			labels := map[string]string{}
			if n, ok := declared.Get(r, name); ok {
				maps.Copy(labels, n.Labels)
			}
			labels[objects.NameLabel] = name
			return match.Labelled{Labels: labels}, true
		})
	return ns
}
