package openflow

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

const handshakeTimeout = 10 * time.Second

// Conn is a connection to a bridge. One goroutine may make requests, while any
// number send packets. After any error but an Error it is of no more use.
type Conn struct {
	stream  net.Conn
	done    <-chan struct{}
	end     context.CancelCauseFunc
	cause   func() error
	reader  sync.WaitGroup
	packets func(PacketIn)

	writing sync.Mutex
	out     *bufio.Writer

	mu      sync.Mutex
	lastXID uint32
	current *exchange
}

// An exchange is the replies to a run of requests that ends with a barrier.
type exchange struct {
	first, barrier uint32
	replies        []message
	done           chan struct{}
}

// Open greets a bridge over stream. The connection lasts until ctx ends, it
// fails or it is closed. If packets is not nil, the connection's reader calls it
// with each packet that flows send to the controller, so it must not block.
func Open(ctx context.Context, stream net.Conn, packets func(PacketIn)) (*Conn, error) {
	ctx, end := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { stream.Close() })
	c := &Conn{stream: stream, done: ctx.Done(), end: end, cause: func() error { return context.Cause(ctx) }, packets: packets, out: bufio.NewWriterSize(stream, 64<<10)}
	in := bufio.NewReaderSize(stream, 64<<10)
	if err := c.greet(in); err != nil {
		end(err)
		return nil, err
	}
	c.reader.Go(func() { end(c.read(in)) })
	if packets != nil {
		// A management connection gets packets only once it asks for their bytes.
		const format2 = 2
		if _, err := c.request(append32(newVendorMessage(setPacketInFormat), format2), append16(newMessage(setConfig), 0, 0xffff)); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

func (c *Conn) greet(in io.Reader) error {
	const versionBitmap = 1
	if err := c.stream.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	if err := c.send(appendProperty(newMessage(hello), versionBitmap, append32(nil, 1<<version))); err != nil {
		return err
	}
	m, err := readMessage(in)
	if err == nil && (m.kind() != hello || m[0] < version) {
		err = errors.New("the bridge does not speak OpenFlow 1.5; add OpenFlow15 to its protocols")
	}
	return errors.Join(err, c.stream.SetDeadline(time.Time{}))
}

// Done is closed when the connection has ended, and Err then says why.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err returns why the connection ended, or nil.
func (c *Conn) Err() error { return c.cause() }

// Close ends the connection. The bridge keeps its flows.
func (c *Conn) Close() {
	c.end(net.ErrClosed)
	c.reader.Wait()
}

func readMessage(in io.Reader) (message, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return nil, fmt.Errorf("the bridge closed the connection: %w", err)
	}
	size := int(binary.BigEndian.Uint16(header[2:]))
	if size < headerSize {
		return nil, errMalformed
	}
	m := append(make(message, 0, size), header[:]...)[:size]
	_, err := io.ReadFull(in, m.body())
	return m, err
}

func (c *Conn) read(in io.Reader) error {
	// Answering an echo must not block reading: the bridge stops reading too
	// while its own output waits.
	echoes := make(chan message, 1)
	defer close(echoes)
	c.reader.Go(func() {
		for m := range echoes {
			_ = c.write(true, append(newMessage(echoReply), m.body()...).seal(m.xid()))
		}
	})
	for {
		m, err := readMessage(in)
		switch {
		case err != nil:
			return err
		case m.kind() == echoRequest:
			select {
			case echoes <- m:
			default:
			}
		case m.kind() == vendor && len(m) >= 16 && binary.BigEndian.Uint32(m[12:]) == packetIn2:
			if packet, err := parsePacketIn(m[16:]); err == nil && c.packets != nil {
				c.packets(packet)
			}
		default:
			c.deliver(m)
		}
	}
}

func (c *Conn) deliver(m message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch x := c.current; {
	case x == nil || m.xid() < x.first || m.xid() > x.barrier:
	case m.kind() == barrierReply:
		c.current = nil
		close(x.done)
	default:
		x.replies = append(x.replies, m)
	}
}

func (c *Conn) write(flush bool, m message) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.out.Write(m)
	if flush {
		err = c.out.Flush()
	}
	if err != nil {
		c.end(err)
	}
	return err
}

var errTooLarge = errors.New("it does not fit into an OpenFlow message")

// send is for a message whose refusal is of no interest.
func (c *Conn) send(m message) error {
	if len(m) > maxMessage {
		return errTooLarge
	}
	return c.write(true, m.seal(0))
}

// exchange sends the count messages that build makes, and returns their replies
// and the xid of the first.
func (c *Conn) exchange(count int, build func(i int, xid uint32) message) (replies []message, first uint32, err error) {
	c.mu.Lock()
	if c.lastXID > 1<<31 {
		c.lastXID = 0
	}
	x := &exchange{first: c.lastXID + 1, barrier: c.lastXID + 1 + uint32(count), done: make(chan struct{})}
	c.current, c.lastXID = x, x.barrier
	c.mu.Unlock()
	for i := range count {
		if err := c.write(false, build(i, x.first+uint32(i)).seal(x.first+uint32(i))); err != nil {
			return nil, 0, err
		}
	}
	if err := c.write(true, newMessage(barrierRequest).seal(x.barrier)); err != nil {
		return nil, 0, err
	}
	select {
	case <-x.done:
		return x.replies, x.first, nil
	case <-c.done:
		return nil, 0, c.cause()
	}
}

// request fails if the bridge refuses any of the messages.
func (c *Conn) request(messages ...message) ([]message, error) {
	replies, _, err := c.exchange(len(messages), func(i int, _ uint32) message { return messages[i] })
	for _, m := range replies {
		if m.kind() == errorMessage {
			return nil, m.asError()
		}
	}
	return replies, err
}

// commit applies changes as one bundle. It returns those that the bridge
// refused, by position, and whether the others were applied all the same.
func (c *Conn) commit(count int, change func(i int) message) (refused map[int]error, applied bool, err error) {
	const id = 1
	replies, first, err := c.exchange(count+2, func(i int, xid uint32) message {
		switch i {
		case 0:
			return controlBundle(id, bundleOpen)
		case count + 1:
			return controlBundle(id, bundleCommit)
		}
		return inBundle(id, xid, change(i-1))
	})
	refused, applied = map[int]error{}, err == nil
	for _, m := range replies {
		switch at := int(m.xid()-first) - 1; {
		case m.kind() != errorMessage:
		case at >= 0 && at < count:
			refused[at] = m.asError()
		case len(refused) == 0:
			return nil, false, m.asError()
		default:
			applied = false
		}
	}
	return refused, applied, err
}
