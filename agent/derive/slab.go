package derive

// A ref is a place in a column. The engine's records point to each other with
// these, which are half the size of a pointer and cost the garbage collector nothing.
// The zero ref is none.
type ref uint32

const chunkSize = 64

// A column is an array that grows without moving. The parts that were never written take no room.
type column[T any] struct{ chunks []*[chunkSize]T }

func (c *column[T]) at(i ref) *T {
	n := int(i / chunkSize)
	if n >= len(c.chunks) || c.chunks[n] == nil {
		c.grow(n)
	}
	return &c.chunks[n][i%chunkSize]
}

func (c *column[T]) grow(n int) {
	for len(c.chunks) <= n {
		c.chunks = append(c.chunks, nil)
	}
	c.chunks[n] = new([chunkSize]T)
}

// known is at for a place that has been written.
func (c *column[T]) known(i ref) *T { return &c.chunks[i/chunkSize][i%chunkSize] }

func (c *column[T]) zero(i ref) {
	var none T
	*c.known(i) = none
}

// get is at for those who must not write.
func (c *column[T]) get(i ref) (value T) {
	n := int(i / chunkSize)
	if n < len(c.chunks) && c.chunks[n] != nil {
		return c.chunks[n][i%chunkSize]
	}
	return value
}

// truncate frees what lies well beyond last.
func (c *column[T]) truncate(last ref) {
	kept := int(last/chunkSize) + 2
	if kept < len(c.chunks) {
		clear(c.chunks[kept:])
		c.chunks = c.chunks[:kept]
	}
}

// A slab is a column that hands out its places, and takes them back.
type slab[T any] struct {
	column[T]
	last ref
	free []ref
}

func (s *slab[T]) add(value T) ref {
	var i ref
	if len(s.free) > 0 {
		i = s.free[len(s.free)-1]
		s.free = s.free[:len(s.free)-1]
	} else {
		s.last++
		i = s.last
	}
	*s.at(i) = value
	return i
}

func (s *slab[T]) drop(i ref) {
	s.zero(i)
	s.free = append(s.free, i)
}
