package raft

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"io"
	"os"
)

// A bbolt file starts with two pages, whose headers are written in turn:
//
//	page = 16 bytes, magic:4 version:4 pageSize:4 44 bytes, checksum:8
const headerStart, pageSizeAt, headerSumAt, headerEnd = 16, 24, 72, 80

// checkHeaders finds what bbolt passes over: it takes a bad header for a torn write, and goes back
// to the other, which forgets an entry or a vote. A header lies in one sector, so no write tears it.
func checkHeaders(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	page, offset := make([]byte, headerEnd), int64(0)
	for range 2 {
		_, err := io.ReadFull(io.NewSectionReader(file, offset, headerEnd), page)
		sum := fnv.New64a()
		sum.Write(page[headerStart:headerSumAt])
		if err != nil || sum.Sum64() != binary.NativeEndian.Uint64(page[headerSumAt:]) {
			return fmt.Errorf("a header of %s fails its checksum, so the last write may be lost (`kiln cluster recover` accepts that): %w",
				logFile, errDamaged)
		}
		offset = int64(binary.NativeEndian.Uint32(page[pageSizeAt:]))
	}
	return nil
}
