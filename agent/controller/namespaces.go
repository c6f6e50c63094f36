package controller

import (
	"maps"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// declareNamespaces includes those that exist only as the namespace of a Pod.
func (c *controller) declareNamespaces(declared *derive.Table[string, *objects.Namespace]) {
	c.trusted = where(declared, "trusted namespace", func(n *objects.Namespace) bool { return n.Annotations[objects.AnnotationTrusted] == "true" })
	names := derive.NewSet[string](c.engine, "namespace")
	derive.Each(declared, "namespace", func(r *derive.Run, name string, _ *objects.Namespace) { names.Add(r, name) })
	derive.Each(c.present, "namespace", func(r *derive.Run, key objects.Key, _ client) {
		if key.Namespace != "" {
			names.Add(r, key.Namespace)
		}
	})
	derive.Each(c.farPods, "namespace", func(r *derive.Run, key objects.Key, _ farPod) { names.Add(r, key.Namespace) })
	c.namespaces = derive.Map(derive.Distinct(names), "namespace's labels", func(r *derive.Run, name string, _ struct{}) (labelled, bool) {
		labels := map[string]string{}
		if n, ok := declared.Get(r, name); ok {
			maps.Copy(labels, n.Labels)
		}
		labels[objects.NameLabel] = name
		return labelled{labels: labels}, true
	})
}
