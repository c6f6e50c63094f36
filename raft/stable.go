package raft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"hash/crc32"
	"slices"

	hraft "github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// The keys under which the library stores the term and the vote.
const (
	termKey     = "CurrentTerm"
	voteTermKey = "LastVoteTerm"
	voteKey     = "LastVoteCand"
)

var stableNames = map[string]string{
	termKey: "term", voteTermKey: "term of the vote", voteKey: "vote", identityKey: "identity", generationKey: "journal's generation",
}

// checkedStable stores the term and the vote with a checksum:
//
//	stored = value 0:byte 0:byte checksum:4
//
// A value without that trailer is from before there were checksums. It is a number
// of 8 bytes or a text without zeros, so no flipped bit makes the one form of the other.
type checkedStable struct{ hraft.StableStore }

const numberSize, trailerSize = 8, 6

func sealed(key, value []byte) []byte {
	sum := crc32.Checksum(slices.Concat(key, value), castagnoli)
	return binary.BigEndian.AppendUint32(slices.Concat(value, []byte{0, 0}), sum)
}

func isUnsealed(key string, stored []byte) bool {
	if key == voteKey {
		return !bytes.Contains(stored, []byte{0})
	}
	return len(stored) == numberSize
}

func (s checkedStable) Set(key, value []byte) error {
	return s.StableStore.Set(key, sealed(key, value))
}

func (s checkedStable) Get(key []byte) ([]byte, error) {
	stored, err := s.StableStore.Get(key)
	if err != nil || isUnsealed(string(key), stored) {
		return stored, err
	}
	value := stored[:max(0, len(stored)-trailerSize)]
	if !bytes.Equal(stored, sealed(key, value)) {
		return nil, fmt.Errorf("the stored %s fails its checksum: %w", stableNames[string(key)], errDamaged)
	}
	return value, nil
}

func (s checkedStable) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

func (s checkedStable) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if err != nil {
		return 0, err
	}
	return binary.BigEndian.Uint64(value), nil
}

// verify checks the term and the vote, also against the term of the newest entry.
func (s checkedStable) verify(loggedTerm uint64) error {
	term, termErr := s.GetUint64([]byte(termKey))
	voteTerm, voteTermErr := s.GetUint64([]byte(voteTermKey))
	_, voteErr := s.Get([]byte(voteKey))
	for _, err := range []error{termErr, voteTermErr, voteErr} {
		if err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
			return err
		}
	}
	if term < max(voteTerm, loggedTerm) {
		return fmt.Errorf("the stored term %d is behind the vote's %d or the log's %d: %w", term, voteTerm, loggedTerm, errDamaged)
	}
	return nil
}

// seal gives a checksum to each value that has none.
func (s checkedStable) seal() error {
	for _, key := range []string{termKey, voteTermKey, voteKey} {
		stored, err := s.StableStore.Get([]byte(key))
		if err == nil && isUnsealed(key, stored) {
			err = s.Set([]byte(key), stored)
		}
		if err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
			return err
		}
	}
	return nil
}

// encode returns the identity as it is stored: JSON, with the checksum of the rest.
func (id identity) encode() []byte {
	id.Checksum = ""
	text, _ := json.Marshal(id) // only strings and numbers
	id.Checksum = fmt.Sprintf("%08x", crc32.Checksum(text, castagnoli))
	text, _ = json.Marshal(id)
	return text
}

// decodeIdentity also takes one from before there were checksums. It compares
// the whole text, since the decoder passes over damage to a member's name.
func decodeIdentity(text []byte) (id identity, err error) {
	err = json.Unmarshal(text, &id)
	if err == nil && (id.Format < 1 || id.Format > identityFormat) {
		return id, fmt.Errorf("it is damaged or has format %d, and this kiln reads formats 1 to %d", id.Format, identityFormat)
	}
	expected := id.encode()
	if id.Checksum == "" {
		expected, _ = json.Marshal(id)
	}
	if err != nil || !bytes.Equal(text, expected) {
		return id, fmt.Errorf("the stored identity fails its checksum: %w", errDamaged)
	}
	return id, nil
}
