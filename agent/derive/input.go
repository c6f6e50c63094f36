package derive

// Input is a table that the caller fills, between rounds.
type Input[K comparable, V any] struct {
	*Table[K, V]
	pending map[K]pendingValue[V]
}

type pendingValue[V any] struct {
	value   V
	present bool
}

// NewInput declares an empty input.
func NewInput[K comparable, V any](e *Engine, name string) *Input[K, V] {
	in := &Input[K, V]{}
	in.Table = newTable[K, V](e, name, in.commit)
	return in
}

// CompareBy replaces the test by which Set finds that a value is unchanged.
func (in *Input[K, V]) CompareBy(equal func(a, b V) bool) { in.equal = equal }

// Set gives key a value from the next round on.
func (in *Input[K, V]) Set(key K, value V) { in.stage(key, pendingValue[V]{value, true}) }

// Delete removes key from the next round on.
func (in *Input[K, V]) Delete(key K) { in.stage(key, pendingValue[V]{}) }

// Withdraw is Delete, unless the key has been set since the last round: it
// suits a key that may have passed to another owner.
func (in *Input[K, V]) Withdraw(key K) {
	if _, ok := in.pending[key]; !ok {
		in.Delete(key)
	}
}

// Replace makes entries the whole content from the next round on. It costs as
// much as the table is large, so it suits small inputs only.
func (in *Input[K, V]) Replace(entries map[K]V) {
	in.pending = nil
	for key := range in.All() {
		in.Delete(key)
	}
	for key, value := range entries {
		in.Set(key, value)
	}
}

func (in *Input[K, V]) stage(key K, p pendingValue[V]) {
	if in.pending == nil {
		in.pending = map[K]pendingValue[V]{}
	}
	in.pending[key] = p
}

func (in *Input[K, V]) commit() {
	for key, p := range in.pending {
		in.update(key, p.value, p.present)
	}
	// Not cleared: walking a map costs as much as it ever held.
	in.pending = nil
}
