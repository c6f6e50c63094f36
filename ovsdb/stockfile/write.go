package stockfile

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
)

// Write writes a standalone file with one transaction.
func Write(w io.Writer, data *ovsdb.Snapshot) error {
	_, err := NewImage(data).WriteTo(w)
	return err
}

// An Image is the standalone file of a snapshot. A record begins with its size and its
// checksum, so the rows are encoded twice, which saves holding the whole text in memory.
type Image struct {
	data *ovsdb.Snapshot
	// head is the schema's record, and the first line of the transaction's.
	head     []byte
	bodySize int64
}

// NewImage measures the file.
func NewImage(data *ovsdb.Snapshot) Image {
	image := Image{data: data}
	sum := sha1.New()
	for piece := range image.body() {
		image.bodySize += int64(len(piece))
		sum.Write(piece)
	}
	var head bytes.Buffer
	_ = writeRecord(&head, data.Schema().JSON()) // a buffer takes all
	image.head = fmt.Appendf(head.Bytes(), "OVSDB %s %d %x\n", standalone, image.bodySize, sum.Sum(nil))
	return image
}

// Size returns that of the file, in bytes.
func (image Image) Size() int64 { return int64(len(image.head)) + image.bodySize }

// body yields the transaction in pieces, each of which is valid until the next.
func (image Image) body() iter.Seq[[]byte] {
	const pieceSize = 64 << 10
	return func(yield func([]byte) bool) {
		b := []byte(`{"_comment":"written by kiln"`)
		for _, t := range image.data.Schema().Tables {
			if image.data.Len(t.Name) == 0 {
				continue
			}
			b = append(ovsdb.AppendMember(b, t.Name), '{')
			for row := range image.data.Rows(t.Name) {
				b = appendRow(b, t, row)
				if len(b) < pieceSize {
					continue
				}
				// The last byte stays, as it tells AppendMember whether a comma is due.
				last := len(b) - 1
				if !yield(b[:last]) {
					return
				}
				b = append(b[:0], b[last])
			}
			b = append(b, '}')
		}
		yield(append(b, '}', '\n'))
	}
}

func appendRow(b []byte, t *ovsdb.TableSchema, row *ovsdb.Row) []byte {
	b = append(ovsdb.AppendMember(b, row.UUID().String()), '{')
	for _, c := range t.Columns {
		if value := row.Value(c); !value.Equal(c.Default()) {
			b = c.AppendJSON(ovsdb.AppendMember(b, c.Name), value)
		}
	}
	return append(b, '}')
}

// WriteTo writes the file.
func (image Image) WriteTo(w io.Writer) (int64, error) {
	n, err := w.Write(image.head)
	written := int64(n)
	if err != nil {
		return written, err
	}
	for piece := range image.body() {
		n, err = w.Write(piece)
		written += int64(n)
		if err != nil {
			break
		}
	}
	return written, err
}

// Verify checks that Read would find exactly the snapshot in a file that Write has made. It holds one row at a time.
func Verify(source io.Reader, data *ovsdb.Snapshot) error {
	in := bufio.NewReader(source)
	_, text, err := readRecord(in)
	if err != nil {
		return fmt.Errorf("its schema: %w", err)
	}
	schema, err := ovsdb.ParseSchema(text)
	if err != nil {
		return fmt.Errorf("its schema: %w", err)
	}
	if !bytes.Equal(text, bytes.TrimSpace(data.Schema().JSON())) {
		return errors.New("it has another schema")
	}
	_, size, wantedSum, err := readHeader(in)
	if err != nil {
		return fmt.Errorf("its rows: %w", err)
	}
	sum := sha1.New()
	body := &io.LimitedReader{R: in, N: size}
	// To look for duplicates, the decoder would remember every UUID.
	decoder := jsontext.NewDecoder(io.TeeReader(body, sum), jsontext.AllowDuplicateNames(true))
	err = verifyTables(decoder, ovsdb.NewSnapshot(schema), data)
	if err != nil {
		return err
	}
	_, err = decoder.ReadToken()
	if !errors.Is(err, io.EOF) || body.N > 0 || !bytes.Equal(sum.Sum(nil), wantedSum) {
		return errors.New("its checksum is wrong")
	}
	_, err = in.ReadByte()
	if !errors.Is(err, io.EOF) {
		return errors.Join(errors.New("it does not end after its rows"), err)
	}
	return nil
}

func verifyTables(d *jsontext.Decoder, empty, data *ovsdb.Snapshot) error {
	counts := map[string]int{}
	err := eachMember(d, func(table string) error {
		t := empty.Schema().Table(table)
		if t == nil && table == "_comment" {
			return d.SkipValue()
		}
		if t == nil {
			return fmt.Errorf("the schema has no table %.100q", table)
		}
		return eachMember(d, func(id string) error {
			counts[table]++
			err := verifyRow(d, empty.Edit(), t, id, data)
			if err != nil {
				return fmt.Errorf("%s row %.40s: %w", table, id, err)
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	for _, t := range data.Schema().Tables {
		if counts[t.Name] != data.Len(t.Name) {
			return fmt.Errorf("it has %d rows of %s, and not %d", counts[t.Name], t.Name, data.Len(t.Name))
		}
	}
	return nil
}

func verifyRow(d *jsontext.Decoder, scratch *ovsdb.Editor, t *ovsdb.TableSchema, name string, data *ovsdb.Snapshot) error {
	id, err := ovsdb.ParseUUID(name)
	if err != nil {
		return err
	}
	columns, err := d.ReadValue()
	if err != nil {
		return err
	}
	err = applyRow(scratch, t, id, columns, false)
	if err != nil {
		return err
	}
	read, original := scratch.Row(t, id), data.Row(t.Name, id)
	if read == nil || original == nil {
		return errors.New("it is not in the database")
	}
	for _, c := range original.Table().Columns {
		if !original.Value(c).Equal(read.Get(c.Name)) {
			return fmt.Errorf("its %s differs from the database's", c.Name)
		}
	}
	return nil
}

// eachMember reads an object. visit must read the value of the member that it is given.
func eachMember(d *jsontext.Decoder, visit func(name string) error) error {
	open, err := d.ReadToken()
	if err != nil {
		return err
	}
	if open.Kind() != '{' {
		return errors.New("expected a JSON object")
	}
	for {
		name, err := d.ReadToken()
		if err != nil || name.Kind() == '}' {
			return err
		}
		err = visit(name.String())
		if err != nil {
			return err
		}
	}
}
