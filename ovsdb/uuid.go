package ovsdb

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	fastrand "math/rand/v2"
)

// UUID names a row, a transaction, a server or a cluster.
type UUID [16]byte

// NewUUID returns a random UUID.
func NewUUID() (id UUID) {
	rand.Read(id[:])
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return id
}

// newVersion is NewUUID at less cost, for one that need not be secret.
func newVersion() (id UUID) {
	binary.BigEndian.PutUint64(id[:], fastrand.Uint64())
	binary.BigEndian.PutUint64(id[8:], fastrand.Uint64())
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return id
}

// DeriveUUID returns a UUID that depends only on content. It has version 8 of
// RFC 9562, so it never equals one that a server drew at random.
func DeriveUUID(content []byte) UUID {
	sum := sha256.Sum256(content)
	id := UUID(sum[:16])
	id[6], id[8] = id[6]&0x0f|0x80, id[8]&0x3f|0x80
	return id
}

// IsDerived reports whether the UUID has the version that DeriveUUID gives.
func (id UUID) IsDerived() bool { return id[6]&0xf0 == 0x80 }

// ParseUUID reads the form that String writes.
func ParseUUID(s string) (id UUID, err error) {
	if len(s) == 36 && s[8] == '-' && s[13] == '-' && s[18] == '-' && s[23] == '-' {
		digits := append(append(append(append(append(make([]byte, 0, 32), s[:8]...), s[9:13]...), s[14:18]...), s[19:23]...), s[24:]...)
		if _, err := hex.Decode(id[:], digits); err == nil {
			return id, nil
		}
	}
	return UUID{}, fmt.Errorf("%.60q is not a UUID", s)
}

func (id UUID) String() string { return string(id.Append(make([]byte, 0, 36))) }

// Append appends the UUID as text.
func (id UUID) Append(b []byte) []byte {
	b = append(hex.AppendEncode(b, id[:4]), '-')
	b = append(hex.AppendEncode(b, id[4:6]), '-')
	b = append(hex.AppendEncode(b, id[6:8]), '-')
	b = append(hex.AppendEncode(b, id[8:10]), '-')
	return hex.AppendEncode(b, id[10:])
}

// MarshalText implements encoding.TextMarshaler.
func (id UUID) MarshalText() ([]byte, error) { return id.Append(nil), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *UUID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseUUID(string(text))
	return err
}

// IsZero reports whether the UUID is all zeros, which names nothing.
func (id UUID) IsZero() bool { return id == UUID{} }

// Compare orders UUIDs as their text is ordered.
func (id UUID) Compare(other UUID) int {
	if a, b := binary.BigEndian.Uint64(id[:]), binary.BigEndian.Uint64(other[:]); a != b {
		return cmp.Compare(a, b)
	}
	return cmp.Compare(binary.BigEndian.Uint64(id[8:]), binary.BigEndian.Uint64(other[8:]))
}
