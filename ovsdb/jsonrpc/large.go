package jsonrpc

import "runtime"

// PieceSize is the most that is copied at once. The runtime cannot interrupt a copy, and while the garbage
// collector waits for one, the whole process stands still. For 100 MB that is long enough to cost a leader its place.
const PieceSize = 1 << 20

// AppendInPieces is append for what may be large.
func AppendInPieces(b, data []byte) []byte {
	b = Grow(b, len(data))
	for len(data) > PieceSize {
		b = append(b, data[:PieceSize]...)
		data = data[PieceSize:]
		runtime.Gosched()
	}
	return append(b, data...)
}

// Grow is slices.Grow for what may be large.
func Grow(b []byte, n int) []byte {
	if cap(b)-len(b) >= n {
		return b
	}
	return AppendInPieces(make([]byte, 0, len(b)+max(n, len(b)/4)), b)
}
