package controller

import (
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// reservePortNames returns the owner of each name that a Pod could take from another. Names may have
// dots, so the Pod node-a.b in the namespace c would have the port of the Node a.b.c.
func (c *controller) reservePortNames() *derive.Table[string, objects.Key] {
	claims := derive.NewCollector[string, objects.Key](c.engine, "port's name")
	derive.Each(c.clients, "name of a client's port", func(r *derive.Run, key objects.Key, object client) {
		if key.Kind != objects.KindPod {
			claims.Emit(r, object.PortName(), key)
		}
	})
	derive.Each(c.layouts, "names of a Subnet's ports", func(r *derive.Run, name string, l *objects.Layout) {
		owner := objects.KindSubnet.Named(name)
		if l.IsRouted() {
			claims.Emit(r, name+"-"+l.Vpc, owner)
			claims.Emit(r, l.Vpc+"-"+name, owner)
		}
		if _, isWired := c.wireOf(r, l); isWired {
			claims.Emit(r, localnetOf(name), owner)
		}
	})
	// The greatest key is a Subnet's, then a Node's, and last an Interface's.
	return derive.Merge(claims, func(_ string, keys []objects.Key) (objects.Key, error) {
		return slices.MaxFunc(keys, objects.Key.Compare), nil
	})
}
