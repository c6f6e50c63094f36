package derive

// Each declares a rule that runs once for each key of source, and whose only
// outputs are what it emits to collectors.
func Each[K comparable, V any](source *Table[K, V], name string, body func(r *Run, key K, value V)) {
	ru := &schedule{source: &source.stage}
	ru.body = func(r *Run, key, place ref) { body(r, source.keys.key(key), *source.values.known(place)) }
	ru.start(name, source.engine.addStage(ru.settle))
}

// Map declares a rule that runs once for each key of source, and returns the
// table of its results under the same keys. A run that returns false has no
// result. The rule may emit to collectors as well.
func Map[K comparable, V, W any](source *Table[K, V], name string, body func(r *Run, key K, value V) (W, bool)) *Table[K, W] {
	ru := &schedule{source: &source.stage}
	out := newTable[K, W](source.keys, name, ru.settle)
	out.subject = source.Subject

	var result, none W
	var ok bool
	ru.body = func(r *Run, key, place ref) { result, ok = body(r, source.keys.key(key), *source.values.known(place)) }
	ru.done = func(key ref, isPresent bool) {
		out.update(key, result, isPresent && ok)
		result = none
	}
	ru.start(name, out.rank)
	return out
}

// Fold is Map for a rule that is also given its own last result at the key, if there is one.
// That makes the result depend on history, so it is only for keeping what was.
func Fold[K comparable, V, W any](source *Table[K, V], name string, body func(r *Run, key K, value V, last *W) W) *Table[K, W] {
	var out *Table[K, W]
	out = Map(source, name, func(r *Run, key K, value V) (W, bool) {
		last, ok := out.Peek(key)
		if !ok {
			return body(r, key, value, nil), true
		}
		return body(r, key, value, &last), true
	})
	return out
}
