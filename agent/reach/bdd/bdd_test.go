package bdd

import (
	"errors"
	"math/big"
	"math/rand/v2"
	"testing"

	of "kiln/datapath/openflow"
)

var (
	head = Variable{Width: 4}
	tail = head.Next(4)
)

// members returns a set as 256 bits.
func members(s *Store, set Set) *big.Int {
	bits := new(big.Int)
	for n := range 256 {
		if s.At(s.At(set, head, of.Number(n/16)), tail, of.Number(n%16)) == All {
			bits.SetBit(bits, n, 1)
		}
	}
	return bits
}

func where(holds func(head, tail int) bool) *big.Int {
	bits := new(big.Int)
	for n := range 256 {
		if holds(n/16, n%16) {
			bits.SetBit(bits, n, 1)
		}
	}
	return bits
}

func TestSetsAgreeWithPlainBits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s := New(1 << 20)
	sets := []Set{Empty, All}
	byMembers := map[string]Set{}
	for range 3000 {
		a, b := sets[random.IntN(len(sets))], sets[random.IntN(len(sets))]
		x, y := random.IntN(16), random.IntN(16)
		inA := members(s, a)
		var got Set
		want := new(big.Int)
		switch random.IntN(6) {
		case 0:
			got = s.Masked(head, of.Number(x), of.Number(y))
			want = where(func(h, _ int) bool { return h&y == x&y })
		case 1:
			got = s.Between(tail, of.Number(x), of.Number(y))
			want = where(func(_, n int) bool { return x <= n && n <= y })
		case 2:
			got = s.And(a, b)
			want.And(inA, members(s, b))
		case 3:
			got = s.Or(a, b)
			want.Or(inA, members(s, b))
		case 4:
			got = s.Minus(a, b)
			want.AndNot(inA, members(s, b))
		default:
			got = s.Forget(a, tail)
			want = where(func(h, _ int) bool { return new(big.Int).Rsh(inA, uint(16*h)).Uint64()&0xffff != 0 })
		}
		earlier, isKnown := byMembers[want.String()]
		if members(s, got).Cmp(want) != 0 || isKnown && earlier != got || s.Meet(a, b) != (s.And(a, b) != Empty) {
			t.Fatalf("expected %x, got %x", want, members(s, got))
		}
		checkDivisions(t, s, got)
		checkUnion(t, s, random)
		if !isKnown {
			byMembers[want.String()] = got
			sets = append(sets, got)
		}
	}
}

func checkUnion(t *testing.T, s *Store, random *rand.Rand) {
	sets := make([]Set, random.IntN(12))
	want, wantsApart := Empty, true
	for i := range sets {
		sets[i] = s.Masked(Variable{Width: 8}, of.Number(random.IntN(256)), of.Number(random.IntN(256)|random.IntN(256)))
		wantsApart = wantsApart && !s.Meet(want, sets[i])
		want = s.Or(want, sets[i])
	}
	if got, areApart := s.UnionApart(sets...); got != want || areApart != wantsApart || s.Union(sets...) != want {
		t.Fatalf("expected the union %x, apart: %v; got %x, %v", members(s, want), wantsApart, members(s, got), areApart)
	}
}

func checkDivisions(t *testing.T, s *Store, set Set) {
	bySpans, byParts := Empty, Empty
	for span := range s.Spans(set, head) {
		bySpans = s.Or(bySpans, s.And(s.Between(head, span.First, span.Last), span.Rest))
	}
	rests, heads := s.Parts(set, head)
	for _, rest := range rests {
		byParts = s.Or(byParts, s.And(heads[rest], rest))
	}
	if bySpans != set || byParts != set {
		t.Fatalf("the spans or the parts of %x do not add up to it", members(s, set))
	}
}

func TestAStoreHasALimit(t *testing.T) {
	s := New(100)
	s.Is(Variable{Width: 64}, of.Number(1))
	defer func() {
		if err, _ := recover().(error); !errors.Is(err, ErrFull) {
			t.Errorf("expected %v, got %v", ErrFull, err)
		}
	}()
	s.Is(Variable{Width: 64}, of.Number(2))
}
