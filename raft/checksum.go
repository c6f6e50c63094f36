package raft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	hraft "github.com/hashicorp/raft"
)

// errDamaged is the cause of every failure that a new directory mends.
var errDamaged = errors.New("the data is damaged, and was left as it is. If the other members run, move the directory aside, " +
	"start this one empty and run `kiln cluster join`; otherwise restore a backup")

// checkedLog stores each entry with a checksum, as bbolt checks only its own
// headers. It uses the entry's Extensions, which nothing else here does.
type checkedLog struct {
	hraft.LogStore
	// failed is told why the disk cannot be trusted or written.
	failed func(error)
}

func checksumOf(entry *hraft.Log) []byte {
	header := append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, entry.Index), entry.Term), byte(entry.Type))
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, entry.Data))
}

func (l checkedLog) StoreLog(entry *hraft.Log) error { return l.StoreLogs([]*hraft.Log{entry}) }

func (l checkedLog) StoreLogs(entries []*hraft.Log) error {
	summed := make([]*hraft.Log, len(entries))
	for i, entry := range entries {
		summed[i] = new(*entry)
		summed[i].Extensions = checksumOf(entry)
	}
	err := l.LogStore.StoreLogs(summed)
	if err != nil {
		l.failed(fmt.Errorf("cannot write the Raft log; if the disk is full, make room and start again: %w", err))
	}
	return err
}

func (l checkedLog) GetLog(index uint64, entry *hraft.Log) error {
	err := l.LogStore.GetLog(index, entry)
	if errors.Is(err, hraft.ErrLogNotFound) {
		return err
	}
	if err != nil || entry.Index != index || !bytes.Equal(entry.Extensions, checksumOf(entry)) {
		err = fmt.Errorf("entry %d of the Raft log fails its checksum: %w", index, errDamaged)
		l.failed(err)
	}
	entry.Extensions = nil
	return err
}
