package raft

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"time"

	hraft "github.com/hashicorp/raft"
)

// The journal's file has a fixed number of sectors, all written when it is made, so that a write changes no
// metadata. A batch of entries takes whole sectors. A disk writes a sector whole or not at all, so
// one that fails its checksum is damaged, and a batch that lacks some was never acknowledged.
//
//	sector = checksum:4 generation:8 start:2 size:4 piece
//	batch  = (index:8 term:8 type:1 time:8 extensions:bytes data:bytes)*
//
// start is the batch's first sector, size is its length, and bytes follow their length in four.
// The checksum covers the sector's number too. Only sectors of the latest generation count.
const (
	journalFile    = "raft.journal"
	sectorSize     = 512
	journalSectors = 2048
	sectorsInAPage = 8

	generationAt, startAt, sizeAt, pieceAt = 4, 12, 14, 18
	pieceSize                              = sectorSize - pieceAt
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type sector []byte

func (s sector) generation() uint64 { return binary.BigEndian.Uint64(s[generationAt:]) }
func (s sector) start() int         { return int(binary.BigEndian.Uint16(s[startAt:])) }
func (s sector) size() int          { return int(binary.BigEndian.Uint32(s[sizeAt:])) }

func (s sector) checksum(number int) uint32 {
	return crc32.Update(uint32(number), castagnoli, s[generationAt:])
}

func sectorsFor(size int) int { return (size + pieceSize - 1) / pieceSize }

// frame returns the sectors of a batch that begins at start.
func frame(generation uint64, start int, batch []byte) []byte {
	framed := make([]byte, sectorsFor(len(batch))*sectorSize)
	for i := range sectorsFor(len(batch)) {
		s := sector(framed[i*sectorSize:][:sectorSize])
		binary.BigEndian.PutUint64(s[generationAt:], generation)
		binary.BigEndian.PutUint16(s[startAt:], uint16(start))
		binary.BigEndian.PutUint32(s[sizeAt:], uint32(len(batch)))
		copy(s[pieceAt:], batch[i*pieceSize:])
		binary.BigEndian.PutUint32(s, s.checksum(start+i))
	}
	return framed
}

// createJournal makes a file with no sector of any generation above zero.
func createJournal(dir string) error {
	file, err := os.OpenFile(filepath.Join(dir, journalFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(frame(0, 0, make([]byte, journalSectors*pieceSize)))
	return errors.Join(err, file.Sync(), file.Close(), SyncDirectories(dir))
}

func blankSector(number int) sector { return frame(0, number, make([]byte, pieceSize)) }

// readSectors returns a blank sector for each that fails its checksum, and the numbers of those.
func readSectors(dir string) (sectors []sector, lost []int, err error) {
	content, err := os.ReadFile(filepath.Join(dir, journalFile))
	if errors.Is(err, os.ErrNotExist) || err == nil && len(content) != journalSectors*sectorSize {
		return nil, nil, fmt.Errorf("%s is missing or has lost a part: %w", journalFile, errDamaged)
	}
	if err != nil {
		return nil, nil, err
	}
	sectors = make([]sector, journalSectors)
	for i := range sectors {
		sectors[i] = content[i*sectorSize:][:sectorSize]
		if binary.BigEndian.Uint32(sectors[i]) != sectors[i].checksum(i) {
			sectors[i], lost = blankSector(i), append(lost, i)
		}
	}
	return sectors, lost, nil
}

// entriesOf returns those of a generation's whole batches.
func entriesOf(sectors []sector, generation uint64) (entries []*hraft.Log, err error) {
	var batch []byte
	start := 0
	for i, s := range sectors {
		if s.generation() != generation {
			continue
		}
		if s.start() != start {
			return nil, fmt.Errorf("%s has lost a write before sector %d: %w", journalFile, i, errDamaged)
		}
		batch = append(batch, s[pieceAt:]...)
		if len(batch) < s.size() {
			continue
		}
		entries, err = decodeBatch(entries, batch[:s.size()])
		if err != nil {
			return nil, err
		}
		batch, start = nil, i+1
	}
	return entries, nil
}

func encodeBatch(entries []*hraft.Log) (b []byte) {
	for _, entry := range entries {
		b = binary.BigEndian.AppendUint64(b, entry.Index)
		b = binary.BigEndian.AppendUint64(b, entry.Term)
		b = append(b, byte(entry.Type))
		b = binary.BigEndian.AppendUint64(b, uint64(entry.AppendedAt.UnixMicro()))
		for _, field := range [][]byte{entry.Extensions, entry.Data} {
			b = binary.BigEndian.AppendUint32(b, uint32(len(field)))
			b = append(b, field...)
		}
	}
	return b
}

var errBadBatch = fmt.Errorf("%s has an entry that cannot be read: %w", journalFile, errDamaged)

func decodeBatch(entries []*hraft.Log, b []byte) ([]*hraft.Log, error) {
	const termAt, typeAt, timeAt, fieldsAt, lengthSize = 8, 16, 17, 25, 4
	for len(b) > 0 {
		if len(b) < fieldsAt {
			return nil, errBadBatch
		}
		entry := &hraft.Log{
			Index: binary.BigEndian.Uint64(b), Term: binary.BigEndian.Uint64(b[termAt:]), Type: hraft.LogType(b[typeAt]),
			AppendedAt: time.UnixMicro(int64(binary.BigEndian.Uint64(b[timeAt:]))),
		}
		b = b[fieldsAt:]
		for _, field := range []*[]byte{&entry.Extensions, &entry.Data} {
			if len(b) < lengthSize || int(binary.BigEndian.Uint32(b)) > len(b)-lengthSize {
				return nil, errBadBatch
			}
			end := lengthSize + int(binary.BigEndian.Uint32(b))
			*field, b = b[lengthSize:end:end], b[end:]
		}
		entries = append(entries, entry)
	}
	return entries, nil
}
