package jsonrpc

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestACopyInPiecesIsWhole(t *testing.T) {
	data := make([]byte, 3*PieceSize+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, cut := range []int{0, 1, PieceSize, PieceSize + 1, len(data)} {
		if got := AppendInPieces(slices.Clone(data[:cut]), data[cut:]); !bytes.Equal(got, data) {
			t.Errorf("after %d bytes, the rest is not appended as it is", cut)
		}
		if got := Grow(data[:cut:cut], 5); !bytes.Equal(got, data[:cut]) || cap(got) < cut+5 {
			t.Errorf("%d bytes grow to %d, with room for %d", cut, len(got), cap(got))
		}
	}
}
