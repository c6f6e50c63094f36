package evaluator

import (
	"context"
	"time"

	"kiln/agent/objects"
	"kiln/agent/plan"
	"kiln/agent/reach"
)

// modelLife is how long a model follows the objects. A new one takes in the rows of other programs again.
const modelLife = 5 * time.Minute

// A model is a private network that follows the objects. The zero one has not been made yet.
type model struct {
	*plan.Model
	made time.Time
	// replaced has the objects in which a bound makes it differ.
	replaced []objects.Key
}

// follow returns the network that the objects make, within a bound.
func (m *model) follow(ctx context.Context, settings plan.Settings, live reach.Network, b bound) (reach.Network, error) {
	if m.Model == nil || time.Since(m.made) > modelLife {
		*m = model{Model: plan.NewModel(settings, live), made: time.Now()}
	}
	m.Objects.Follow(live.Objects)
	m.Objects.Restore(m.replaced...)
	gone, standIns := b.replacement()
	m.replaced = gone
	err := m.Objects.Remove(ctx, gone...)
	if err != nil {
		return reach.Network{}, err
	}
	return m.with(ctx, standIns...)
}

// with returns the network that has some further objects.
func (m *model) with(ctx context.Context, list ...objects.Object) (reach.Network, error) {
	var source objects.Source
	for _, object := range list {
		source.Manifests = append(source.Manifests, objects.Declaration{Object: object, File: "a trial"})
	}
	err := m.Objects.Override(ctx, &source)
	if err != nil {
		return reach.Network{}, err
	}
	return m.Settle(ctx)
}

// without takes them out again. A staged policy goes whole, as staging would not lift it here either.
func (m *model) without(ctx context.Context, list ...objects.Object) error {
	var keys []objects.Key
	for _, object := range list {
		keys = append(keys, object.Key())
	}
	err := m.Objects.Remove(ctx, keys...)
	if err == nil {
		_, err = m.Settle(ctx)
	}
	return err
}
