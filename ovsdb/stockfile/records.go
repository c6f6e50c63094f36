// Package stockfile reads ovsdb-server's standalone and clustered files, and
// writes standalone ones, as ovsdb(5) describes them. That is the way into kiln,
// and the way back.
package stockfile

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// The words that start a record in each kind of file.
const (
	standalone = "JSON"
	clustered  = "CLUSTER"
)

// errTorn is a file's end within a record, as a crash leaves it.
var errTorn = errors.New("the file ends within a record")

func writeRecord(w io.Writer, text []byte) error {
	text = append(text[:len(text):len(text)], '\n')
	if _, err := fmt.Fprintf(w, "OVSDB %s %d %x\n", standalone, len(text), sha1.Sum(text)); err != nil {
		return err
	}
	_, err := w.Write(text)
	return err
}

func readHeader(in *bufio.Reader) (kind string, size int64, sum []byte, err error) {
	header, err := in.ReadSlice('\n')
	if errors.Is(err, io.EOF) && len(header) > 0 {
		return "", 0, nil, errTorn
	}
	if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return "", 0, nil, err
	}
	if _, err := fmt.Sscanf(string(header), "OVSDB %s %d %x", &kind, &size, &sum); err != nil || kind != standalone && kind != clustered {
		return "", 0, nil, errors.New("this is not an OVSDB file, or it is damaged")
	}
	return kind, size, sum, nil
}

// readRecord returns io.EOF between records.
func readRecord(in *bufio.Reader) (kind string, text jsontext.Value, err error) {
	kind, size, sum, err := readHeader(in)
	if err != nil {
		return "", nil, err
	}
	var body bytes.Buffer
	if _, err := io.CopyN(&body, in, size); err != nil {
		return "", nil, errTorn
	}
	if got := sha1.Sum(body.Bytes()); !bytes.Equal(got[:], sum) {
		return "", nil, errors.New("its checksum is wrong")
	}
	text = bytes.TrimSpace(body.Bytes())
	if text.Kind() != '{' || !text.IsValid(jsontext.AllowDuplicateNames(true)) {
		return "", nil, errors.New("it is not a JSON object")
	}
	return kind, text, nil
}
