// Package feed keeps an engine's inputs equal to a store's objects.
package feed

import (
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// Feed takes in objects by difference.
type Feed struct {
	engine    *derive.Engine
	seen      objects.Snapshot
	followers map[objects.Kind][]func(objects.Change)
	// Unreadable holds why some objects cannot be read. Their last readable version stays in the inputs.
	Unreadable *derive.Input[objects.Key, string]
	// Flawed holds the Pods, EndpointSlices and the like that can be read only in part.
	Flawed *derive.Input[objects.Key, Flaw]
	flaws  map[objects.Key]Flaw
	// Gaps holds the kinds that the store cannot follow.
	Gaps *derive.Input[objects.Kind, objects.Gap]
	gaps map[objects.Kind]objects.Gap
	// Lost takes the objects that cannot be decoded, and of which no valid spec is known.
	Lost derive.Set[objects.Key]
	// History must be set before KeepInForce is called.
	History History
}

// New returns a feed of an empty store.
func New(e *derive.Engine) *Feed {
	f := &Feed{
		engine: e, followers: map[objects.Kind][]func(objects.Change){},
		Unreadable: derive.NewInput[objects.Key, string](e, "unreadable object"),
	}
	f.Unreadable.Describe(objects.Key.String)
	f.Flawed = derive.NewInput[objects.Key, Flaw](e, "flawed object")
	f.flaws = map[objects.Key]Flaw{}
	f.Flawed.Describe(objects.Key.String)
	f.Lost = derive.NewSet[objects.Key](e, "lost object")
	f.declareGaps()
	return f
}

// Pull takes in what differs from the last snapshot.
func (f *Feed) Pull(all objects.Snapshot) { f.pull(all) }

func (f *Feed) pull(all objects.Snapshot, kinds ...objects.Kind) {
	f.pullGaps(all)
	for change := range all.Changes(f.seen, kinds...) {
		f.Unreadable.Delete(change.Key)
		if change.Err != nil {
			f.Unreadable.Set(change.Key, change.Err.Error())
			continue
		}
		if f.holdsBack(change) {
			continue
		}
		for _, follow := range f.followers[change.Key.Kind] {
			follow(change)
		}
	}
	f.seen = all
}

// Follows reports whether any rule reads a kind.
func (f *Feed) Follows(kind objects.Kind) bool { return len(f.followers[kind]) > 0 }

// FindLost adds to Lost, from a table that has been through LastValid.
func FindLost[K comparable, T objects.Object](f *Feed, table *derive.Table[K, T]) {
	derive.Each(table, "lost object", func(r *derive.Run, _ K, o T) {
		if len(o.Metadata().Flaws) > 0 {
			f.Lost.Add(r, o.Key())
		}
	})
}

// Read returns the objects of some kinds, which are all of the type T.
func Read[T objects.Object](f *Feed, kinds ...objects.Kind) *derive.Table[objects.Key, T] {
	table := read[objects.Key, T](f, func(key objects.Key) objects.Key { return key }, kinds...)
	table.Describe(objects.Key.String)
	return table
}

// ReadNamed is Read by name, for a kind that is not namespaced.
func ReadNamed[T objects.Object](f *Feed, kind objects.Kind) *derive.Table[string, T] {
	table := read[string, T](f, func(key objects.Key) string { return key.Name }, kind)
	table.Describe(func(name string) string { return kind.Named(name).String() })
	return table
}

// Select returns what a function keeps of the objects of some kinds, so that the rest need not be held.
func Select[V any](f *Feed, keep func(objects.Object) (V, bool), kinds ...objects.Kind) *derive.Table[objects.Key, V] {
	in := derive.NewInput[objects.Key, V](f.engine, string(kinds[0]))
	in.Describe(objects.Key.String)
	for _, kind := range kinds {
		f.followers[kind] = append(f.followers[kind], func(c objects.Change) {
			if c.Object != nil {
				if value, ok := keep(c.Object); ok {
					in.Set(c.Key, value)
					return
				}
			}
			in.Delete(c.Key)
		})
	}
	return in.Table
}

func read[K comparable, T objects.Object](f *Feed, keyOf func(objects.Key) K, kinds ...objects.Kind) *derive.Table[K, T] {
	in := derive.NewInput[K, T](f.engine, string(kinds[0]))
	in.CompareBy(func(T, T) bool { return false }) // a feed hears only of changes
	for _, kind := range kinds {
		f.followers[kind] = append(f.followers[kind], func(c objects.Change) {
			if object, ok := c.Object.(T); ok {
				in.Set(keyOf(c.Key), object)
			} else {
				in.Delete(keyOf(c.Key))
			}
		})
	}
	return in.Table
}
