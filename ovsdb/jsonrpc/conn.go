// Package jsonrpc carries OVSDB's dialect of JSON-RPC 1.0: messages that follow
// each other on a stream with no delimiter, between peers that are named in
// the forms of ovsdb(7).
//
// The package checks that a message is well formed and leaves its parts as
// JSON text, so that callers decode straight into their own types. Likewise a
// message is sent as fragments of text, which many connections may share.
package jsonrpc

import (
	"bufio"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
)

// Conn is one connection. One goroutine may read while any number send.
type Conn struct {
	stream net.Conn
	frames framer
	// maxParams is as in Limit.
	maxParams int

	// activity counts the signs that the peer is alive.
	activity atomic.Uint64
	// writes counts the starts and the ends of writes, so it is odd during one.
	writes atomic.Uint64

	// handlings does the same for the calls of Handle.
	handlings atomic.Uint64

	sending sync.Mutex
}

// NewConn speaks JSON-RPC over stream, and refuses to read a message of more
// than maxSize bytes.
func NewConn(stream net.Conn, maxSize int) *Conn {
	c := &Conn{stream: stream, maxParams: math.MaxInt}
	c.frames = framer{source: watchedStream{c}, maxSize: maxSize}
	return c
}

// Limit makes Read keep no more parameters than maxParams. While a message arrives,
// meter is told its size so far, in bytes and in values, and may delay or refuse it.
func (c *Conn) Limit(maxParams int, meter func(size, values int) error) {
	c.maxParams, c.frames.meter = maxParams, meter
}

// Read returns the next message, which is the caller's to keep. It returns
// io.EOF if the peer closed the connection between messages, and an error that
// wraps ErrProtocol if the peer is at fault. No error can be recovered from.
func (c *Conn) Read() (*Message, error) {
	text, err := c.frames.next()
	if err != nil {
		return nil, err
	}
	values := c.frames.values
	c.frames.values = 0
	return parseMessage(text, values, c.maxParams)
}

// Discard frees what was read of a message, after Read has failed.
func (c *Conn) Discard() { c.frames.buf = nil }

// Close ends the connection, and with it any Read or send in progress.
func (c *Conn) Close() error { return c.stream.Close() }

// Request calls a method, whose name must need no escaping. The fragments of
// params, joined, are a JSON array.
func (c *Conn) Request(id []byte, method string, params ...[]byte) error {
	return c.send(id, `,"method":"`+method+`","params":`, params)
}

// Notify calls a method that has no reply.
func (c *Conn) Notify(method string, params ...[]byte) error {
	return c.Request([]byte("null"), method, params...)
}

// Reply answers a request with the joined fragments of result.
func (c *Conn) Reply(id []byte, result ...[]byte) error {
	return c.send(id, `,"error":null,"result":`, result)
}

// ReplyFrom is Reply for a result that is sent while it is being made. The
// writer keeps its first error, so write need not return one.
func (c *Conn) ReplyFrom(id []byte, write func(io.Writer)) error {
	return c.sendFrom(id, `,"error":null,"result":`, write)
}

// Refuse answers a request with an error.
func (c *Conn) Refuse(id []byte, reason *Error) error {
	return c.send(id, `,"result":null,"error":`, [][]byte{reason.appendJSON(nil)})
}

// chunkSize is the most that is handed to the stream at once.
const chunkSize = 64 << 10

// writers are pooled so that an idle connection holds no buffer for sending.
var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, chunkSize) }}

func (c *Conn) send(id []byte, members string, value [][]byte) error {
	return c.sendFrom(id, members, func(w io.Writer) {
		for _, fragment := range value {
			_, _ = w.Write(fragment)
		}
	})
}

func (c *Conn) sendFrom(id []byte, members string, write func(io.Writer)) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	w := writers.Get().(*bufio.Writer)
	w.Reset(watchedStream{c})
	defer func() {
		w.Reset(nil)
		writers.Put(w)
	}()

	// The writer keeps its first error for Flush.
	_, _ = w.WriteString(`{"id":`)
	_, _ = w.Write(id)
	_, _ = w.WriteString(members)
	write(w)
	_ = w.WriteByte('}')
	return w.Flush()
}

// watchedStream is a connection's stream, with signs of life counted.
type watchedStream struct{ *Conn }

func (s watchedStream) Read(p []byte) (int, error) {
	n, err := s.stream.Read(p)
	if n > 0 {
		s.activity.Add(1)
	}
	return n, err
}

// Write counts whole chunks as signs of life: a peer cannot see a probe that
// waits behind a long message, but it shows itself by taking that message in.
// A short write proves nothing, as the kernel's buffer swallows it.
func (s watchedStream) Write(p []byte) (int, error) {
	for done := 0; done < len(p); {
		s.writes.Add(1)
		n, err := s.stream.Write(p[done:min(done+chunkSize, len(p))])
		s.writes.Add(1)
		done += n
		if err != nil {
			return done, err
		}
		if n == chunkSize {
			s.activity.Add(1)
		}
	}
	return len(p), nil
}
