package ovsdb

import (
	"iter"
	"slices"
)

type ordered[K any] interface{ Compare(K) int }

// A tree is a persistent ordered map: a B+ tree whose changes copy one path.
// The zero value is empty.
type tree[K ordered[K], V comparable] struct {
	root *node[K, V]
	size int
}

// An owner marks the nodes that one run of changes has copied already and may
// change in place. It must not be used once its trees are shared.
type owner struct{ _ byte }

type node[K ordered[K], V comparable] struct {
	// In a branch, keys[i] is a lower bound of kids[i], and keys[0] is unused.
	keys   []K
	values []V
	kids   []*node[K, V]
	owner  *owner
	height int // 0 for a leaf
}

const fanout = 32

// treeOf builds one with full nodes from keys that are distinct and in order, of which there must be some.
func treeOf[K ordered[K], V comparable](keys []K, values []V) tree[K, V] {
	var level []*node[K, V]
	for from := 0; from < len(keys); from += fanout {
		to := min(from+fanout, len(keys))
		level = append(level, &node[K, V]{keys: slices.Clone(keys[from:to]), values: slices.Clone(values[from:to])})
	}
	for len(level) > 1 {
		var above []*node[K, V]
		for kids := range slices.Chunk(level, fanout) {
			branch := &node[K, V]{kids: slices.Clone(kids), height: kids[0].height + 1}
			for _, kid := range kids {
				branch.keys = append(branch.keys, kid.keys[0])
			}
			above = append(above, branch)
		}
		level = above
	}
	return tree[K, V]{root: level[0], size: len(keys)}
}

func (n *node[K, V]) search(key K) (at int, found bool) {
	low, high := min(n.height, 1), len(n.keys)
	for low < high {
		middle := (low + high) / 2
		switch order := n.keys[middle].Compare(key); {
		case order == 0:
			return middle, true
		case order < 0:
			low = middle + 1
		default:
			high = middle
		}
	}
	return low - min(n.height, 1), false
}

func (t tree[K, V]) get(key K) (value V, ok bool) {
	for n := t.root; n != nil; {
		at, found := n.search(key)
		switch {
		case n.height > 0:
			n = n.kids[at]
		case found:
			return n.values[at], true
		default:
			return value, false
		}
	}
	return value, false
}

func (n *node[K, V]) ownedBy(o *owner) *node[K, V] {
	if n.owner == o {
		return n
	}
	return &node[K, V]{keys: slices.Clone(n.keys), values: slices.Clone(n.values), kids: slices.Clone(n.kids), owner: o, height: n.height}
}

func (t *tree[K, V]) put(o *owner, key K, value V) {
	if t.root == nil {
		t.root = &node[K, V]{owner: o}
	}
	t.root = t.root.ownedBy(o)
	if right := t.insert(t.root, key, value); right != nil {
		left := t.root
		t.root = &node[K, V]{keys: []K{left.keys[0], right.keys[0]}, kids: []*node[K, V]{left, right}, owner: o, height: left.height + 1}
	}
}

// insert changes n, which is owned, and returns its upper half if it split.
func (t *tree[K, V]) insert(n *node[K, V], key K, value V) *node[K, V] {
	at, found := n.search(key)
	switch {
	case n.height > 0:
		n.kids[at] = n.kids[at].ownedBy(n.owner)
		if right := t.insert(n.kids[at], key, value); right != nil {
			n.keys = slices.Insert(n.keys, at+1, right.keys[0])
			n.kids = slices.Insert(n.kids, at+1, right)
		}
	case found:
		n.values[at] = value
	default:
		n.keys = slices.Insert(n.keys, at, key)
		n.values = slices.Insert(n.values, at, value)
		t.size++
	}
	if len(n.keys) <= fanout {
		return nil
	}
	right := &node[K, V]{owner: n.owner, height: n.height}
	n.keys, right.keys = halves(n.keys)
	n.values, right.values = halves(n.values)
	n.kids, right.kids = halves(n.kids)
	return right
}

func halves[T any](s []T) (lower, upper []T) {
	return slices.Clone(s[:len(s)/2]), slices.Clone(s[len(s)/2:])
}

// remove drops nodes that become empty, but does not merge sparse ones: that
// would spoil the sharing between versions for little gain.
func (t *tree[K, V]) remove(o *owner, key K) {
	if _, ok := t.get(key); !ok {
		return
	}
	t.size--
	t.root = t.root.without(o, key)
	for t.root != nil && len(t.root.kids) == 1 {
		t.root = t.root.kids[0]
	}
}

func (n *node[K, V]) without(o *owner, key K) *node[K, V] {
	at, _ := n.search(key)
	n = n.ownedBy(o)
	if n.height == 0 {
		n.values = slices.Delete(n.values, at, at+1)
	} else {
		n.kids[at] = n.kids[at].without(o, key)
		if n.kids[at] != nil {
			return n
		}
		n.kids = slices.Delete(n.kids, at, at+1)
	}
	n.keys = slices.Delete(n.keys, at, at+1)
	if len(n.keys) == 0 {
		return nil
	}
	return n
}

func (t tree[K, V]) all() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) { t.root.walk(nil, yield) }
}

// from yields the entries whose keys are at least first, in order.
func (t tree[K, V]) from(first K) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) { t.root.walk(&first, yield) }
}

func (n *node[K, V]) walk(first *K, yield func(K, V) bool) bool {
	if n == nil {
		return true
	}
	at := 0
	if first != nil {
		at, _ = n.search(*first)
	}
	for ; at < len(n.keys); at++ {
		if n.height == 0 && !yield(n.keys[at], n.values[at]) || n.height > 0 && !n.kids[at].walk(first, yield) {
			return false
		}
		first = nil
	}
	return true
}

// diff yields, in order, each key at which two trees differ, with nil for the
// side that lacks it. It skips the nodes that they share.
func diff[K ordered[K], V comparable](before, after tree[K, V], yield func(key K, was, is *V) bool) {
	if before.root == after.root {
		return
	}
	a := newCursor(before.root)
	b := newCursor(after.root)
	for {
		x, y := a.top(), b.top()
		switch hx, hy := x.height(), y.height(); {
		case x == nil && y == nil:
			return
		case hx > 0 && hy > 0 && x.node.kids[x.at] == y.node.kids[y.at]:
			x.at++
			y.at++
		case hx > 0 && hx >= hy:
			a.descend()
		case hy > 0:
			b.descend()
		default:
			if key, was, is := takeLeast(x, y); (was == nil || is == nil || *was != *is) && !yield(key, was, is) {
				return
			}
		}
	}
}

func takeLeast[K ordered[K], V comparable](x, y *frame[K, V]) (key K, was, is *V) {
	order := -1
	if x == nil {
		order = 1
	} else if y != nil {
		order = x.node.keys[x.at].Compare(y.node.keys[y.at])
	}
	if order <= 0 {
		key, was = x.node.keys[x.at], &x.node.values[x.at]
		x.at++
	}
	if order >= 0 {
		key, is = y.node.keys[y.at], &y.node.values[y.at]
		y.at++
	}
	return key, was, is
}

// A cursor is a path from the root to the next entry or unopened node.
type cursor[K ordered[K], V comparable] []frame[K, V]

type frame[K ordered[K], V comparable] struct {
	node *node[K, V]
	at   int
}

func newCursor[K ordered[K], V comparable](root *node[K, V]) cursor[K, V] {
	if root == nil {
		return nil
	}
	return append(make(cursor[K, V], 0, root.height+1), frame[K, V]{node: root})
}

func (c *cursor[K, V]) top() *frame[K, V] {
	for ; len(*c) > 0; *c = (*c)[:len(*c)-1] {
		if f := &(*c)[len(*c)-1]; f.at < len(f.node.keys) {
			return f
		}
	}
	return nil
}

func (c *cursor[K, V]) descend() {
	f := c.top()
	f.at++
	*c = append(*c, frame[K, V]{node: f.node.kids[f.at-1]})
}

func (f *frame[K, V]) height() int {
	if f == nil {
		return 0
	}
	return f.node.height
}
