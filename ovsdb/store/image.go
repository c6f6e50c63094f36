package store

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"io"

	"kiln/ovsdb"
)

// An image on disk is a series of frames, each after its length as a uvarint:
// the header as JSON, and then for each database change records and an empty frame.
const (
	imageVersion = 1
	recordSize   = 1 << 20
)

type imageHeader struct {
	Format    int             `json:"format"`
	LastEntry ovsdb.UUID      `json:"lastEntry"`
	Databases []imageDatabase `json:"databases"`
}

type imageDatabase struct {
	Schema string     `json:"schema"`
	Index  uint64     `json:"index"`
	TxnID  ovsdb.UUID `json:"txnID"`
}

// Image is all replicated state at one point of the log.
type Image struct {
	lastEntry ovsdb.UUID
	versions  []Version
}

// Capture returns the present state. It copies nothing.
func (r *Replica) Capture() *Image {
	image := &Image{lastEntry: r.lastEntry()}
	for _, db := range r.store.Databases() {
		if db.logged.Load() {
			image.versions = append(image.versions, db.Latest())
		}
	}
	return image
}

// Write encodes the image, while the store moves on.
func (image *Image) Write(w io.Writer) error {
	header := imageHeader{Format: imageVersion, LastEntry: image.lastEntry}
	for _, v := range image.versions {
		header.Databases = append(header.Databases, imageDatabase{string(v.Data.Schema().JSON()), v.Index, v.TxnID})
	}
	text, err := json.Marshal(header)
	if err != nil {
		return err
	}
	if err := WriteFrame(w, text); err != nil {
		return err
	}
	for _, v := range image.versions {
		for record := range v.Data.Records(recordSize) {
			if err := WriteFrame(w, record); err != nil {
				return err
			}
		}
		if err := WriteFrame(w, nil); err != nil {
			return err
		}
	}
	return nil
}

// Restore replaces the state with an encoded image.
func (r *Replica) Restore(in *bufio.Reader) error {
	image, err := r.store.readImage(in)
	if err != nil {
		return fmt.Errorf("read the snapshot: %w", err)
	}
	for _, v := range image.versions {
		r.store.publish(v, historyBytes) // it shares nothing with older versions
	}
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.last = image.lastEntry
	r.store.giveUpSent()
	return nil
}

func (s *Store) readImage(in *bufio.Reader) (*Image, error) {
	text, err := ReadFrame(in)
	if err != nil {
		return nil, err
	}
	var header imageHeader
	if err := json.Unmarshal(text, &header); err != nil {
		return nil, err
	}
	if header.Format != imageVersion {
		return nil, fmt.Errorf("it has format %d, and this kiln reads format %d", header.Format, imageVersion)
	}
	image := &Image{lastEntry: header.LastEntry}
	for _, db := range header.Databases {
		schema, err := s.schemaOf([]byte(db.Schema))
		if err != nil {
			return nil, err
		}
		data, err := readRecords(in, ovsdb.NewSnapshot(schema))
		if err != nil {
			return nil, fmt.Errorf("database %s: %w", schema.Name, err)
		}
		image.versions = append(image.versions, Version{Data: data, Index: db.Index, TxnID: db.TxnID})
	}
	return image, nil
}

func readRecords(in *bufio.Reader, data *ovsdb.Snapshot) (*ovsdb.Snapshot, error) {
	for {
		record, err := ReadFrame(in)
		if err != nil || len(record) == 0 {
			return data, err
		}
		if data, err = ovsdb.ApplyChange(data, record); err != nil {
			return nil, err
		}
	}
}

// WriteFrame writes data after its length.
func WriteFrame(w io.Writer, data []byte) error {
	if _, err := w.Write(binary.AppendUvarint(nil, uint64(len(data)))); err != nil {
		return err
	}
	_, err := w.Write(data)
	return err
}

// ReadFrame reads what WriteFrame wrote. A wrong length costs no more memory
// than the input has bytes.
func ReadFrame(in *bufio.Reader) ([]byte, error) {
	length, err := binary.ReadUvarint(in)
	if err != nil {
		return nil, fmt.Errorf("it is cut short: %w", err)
	}
	var frame bytes.Buffer
	if n, err := io.CopyN(&frame, in, int64(length)); err != nil || uint64(n) != length {
		return nil, fmt.Errorf("it is cut short: %w", io.ErrUnexpectedEOF)
	}
	return frame.Bytes(), nil
}
