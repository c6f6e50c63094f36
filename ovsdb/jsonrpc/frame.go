package jsonrpc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// ErrProtocol marks input that is not a valid message, or is over a limit.
var ErrProtocol = errors.New("protocol error")

// ErrLimit marks those errors of ErrProtocol that are about a size.
var ErrLimit = fmt.Errorf("%w", ErrProtocol)

const (
	// maxDepth is how deeply arrays and objects may nest.
	maxDepth = 1000

	// readSize is the size of a connection's buffer between large messages.
	readSize = 4 << 10
)

// framer cuts a stream into JSON objects by counting brackets. It looks at each
// byte once, however the stream is split into reads, and leaves the grammar to
// the parser.
type framer struct {
	source  io.Reader
	maxSize int
	meter   func(size, values int) error

	buf      []byte // unconsumed input
	scanned  int    // how much of buf the state below describes
	values   int    // as counted by their commas
	depth    int
	inString bool
}

// next returns the text of the next object, in memory of its own.
func (f *framer) next() ([]byte, error) {
	for {
		complete, err := f.scan()
		switch {
		case err != nil:
			return nil, fmt.Errorf("%w: %w", ErrProtocol, err)
		case f.scanned > f.maxSize:
			return nil, fmt.Errorf("%w: message is longer than the limit of %d bytes", ErrLimit, f.maxSize)
		case f.meter != nil && f.scanned > 0:
			err = f.meter(f.scanned, f.values)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: message is %w", ErrLimit, err)
		}
		if complete {
			return f.take(), nil
		}
		if err := f.fill(); err != nil {
			return nil, err
		}
	}
}

func (f *framer) take() []byte {
	text, rest := f.buf[:f.scanned:f.scanned], f.buf[f.scanned:]
	f.scanned = 0
	if len(text) > readSize && len(text) >= len(rest) {
		// The grown buffer goes with the message, rather than stay for good.
		f.buf = bytes.Clone(rest)
		return text
	}
	if len(rest) == 0 {
		rest = f.buf[:0]
	}
	f.buf = rest
	return bytes.Clone(text)
}

func (f *framer) fill() error {
	if cap(f.buf)-len(f.buf) < readSize/4 {
		f.buf = Grow(f.buf, max(readSize, min(len(f.buf), f.maxSize-len(f.buf))))
	}
	n, err := f.source.Read(f.buf[len(f.buf):cap(f.buf)])
	f.buf = f.buf[:len(f.buf)+n]
	switch {
	case n > 0:
		return nil
	case errors.Is(err, io.EOF) && len(f.buf) > 0:
		return io.ErrUnexpectedEOF
	}
	return err
}

// scan advances through buf, and reports whether it reached an object's end.
func (f *framer) scan() (complete bool, err error) {
	if f.depth == 0 {
		if trimmed := bytes.TrimLeft(f.buf, " \t\r\n"); len(trimmed) > 0 {
			f.buf = trimmed
		} else {
			f.buf = f.buf[:0]
			return false, nil
		}
		if f.buf[0] != '{' {
			return false, fmt.Errorf("message starts with %q, and is not a JSON object", f.buf[0])
		}
	}
	for f.scanned < len(f.buf) {
		if f.inString {
			if err := f.scanString(); err != nil || f.inString {
				return false, err
			}
			continue
		}
		c := f.buf[f.scanned]
		f.scanned++
		switch c {
		case '"':
			f.inString = true
		case '{', '[':
			f.depth++
			if f.depth > maxDepth {
				return false, fmt.Errorf("message nests more than %d deep", maxDepth)
			}
		case '}', ']':
			f.depth--
			if f.depth == 0 {
				return true, nil
			}
		case ',':
			f.values++
		case ':', ' ', '\t', '\r', '\n', '+', '-', '.', 'E',
			'0', '1', '2', '3', '4', '5', '6', '7', '8', '9',
			'a', 'e', 'f', 'l', 'n', 'r', 's', 't', 'u':
		default:
			// Do not wait for a closing bracket from a peer that speaks no JSON.
			return false, fmt.Errorf("invalid character %q", c)
		}
	}
	return false, nil
}

// scanString advances past the closing quote, or else as far as it can without
// splitting an escape.
func (f *framer) scanString() error {
	buf, i := f.buf, f.scanned
	// Most strings have no escape.
	if end := bytes.IndexByte(buf[i:], '"'); end >= 0 && bytes.IndexByte(buf[i:i+end], '\\') < 0 {
		i += end
	}
	for ; i < len(buf); i++ {
		if buf[i] == '"' {
			f.scanned, f.inString = i+1, false
			return nil
		}
		if buf[i] != '\\' {
			continue
		}
		// Peers written in C cannot hold such a string, so none may be stored.
		const nul = `\u0000`
		escape := buf[i:min(i+len(nul), len(buf))]
		if string(escape) == nul {
			return errors.New(`string contains \u0000`)
		}
		if string(escape) == nul[:len(escape)] {
			break
		}
		i++
	}
	f.scanned = i
	return nil
}
