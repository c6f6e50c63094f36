package openflow

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// ErrSilent ends a connection on which the bridge has stopped answering.
var ErrSilent = errors.New("ovs-vswitchd does not answer")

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
	// echoes are written by a goroutine of their own: the bridge stops reading while its own output waits.
	echoes chan message
	// heard is set by each message from the bridge, and bundled is the size of the bundle that it is at.
	heard   atomic.Bool
	bundled atomic.Int64

	mu      sync.Mutex
	lastXID uint32
	current *exchange
	// modified marks the tables in which someone else has changed a flow.
	added, modified [allTables + 1]bool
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
	c := &Conn{
		stream: stream, done: ctx.Done(), end: end, cause: func() error { return context.Cause(ctx) }, packets: packets,
		out: bufio.NewWriterSize(stream, 64<<10), echoes: make(chan message, 2),
	}
	in := bufio.NewReaderSize(stream, 64<<10)
	c.reader.Go(c.watch)
	err := c.greet(in)
	if err != nil {
		end(err)
		c.reader.Wait()
		return nil, c.cause()
	}
	c.reader.Go(c.writeEchoes)
	c.reader.Go(func() { end(c.read(in)) })
	if packets != nil {
		// A management connection gets packets only once it asks for their bytes.
		const format2 = 2
		if _, err := c.request(append32(newVendorMessage(setPacketInFormat), format2),
			append16(newMessage(setConfig), 0, 0xffff)); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

func (c *Conn) greet(in io.Reader) error {
	const versionBitmap = 1
	if err := c.send(appendProperty(newMessage(hello), versionBitmap, append32(nil, 1<<version))); err != nil {
		return err
	}
	m, err := readMessage(in)
	if err == nil && (m.kind() != hello || m[0] < version) {
		err = errors.New("the bridge does not speak OpenFlow 1.5; add OpenFlow15 to its protocols")
	}
	c.heard.Store(true)
	return err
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
		return nil, fmt.Errorf("ovs-vswitchd closed the connection: %w", err)
	}
	size := int(binary.BigEndian.Uint16(header[2:]))
	if size < headerSize {
		return nil, errMalformed
	}
	m := append(make(message, 0, size), header[:]...)[:size]
	_, err := io.ReadFull(in, m.body())
	return m, err
}

func (c *Conn) queueEcho(m message) {
	select {
	case c.echoes <- m:
	default:
	}
}

func (c *Conn) writeEchoes() {
	for {
		select {
		case m := <-c.echoes:
			_ = c.write(true, m)
		case <-c.done:
			return
		}
	}
}

func (c *Conn) read(in io.Reader) error {
	for {
		m, err := readMessage(in)
		c.heard.Store(true)
		switch {
		case err != nil:
			return err
		case m.kind() == echoRequest:
			c.queueEcho(append(newMessage(echoReply), m.body()...).seal(m.xid()))
		case m.isFlowUpdate():
			c.noteUpdates(m)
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
		c.end(fmt.Errorf("write to ovs-vswitchd: %w", err))
		return c.cause()
	}
	return nil
}

var errTooLarge = errors.New("it does not fit into an OpenFlow message")

// send is for a message whose refusal is of no interest.
func (c *Conn) send(m message) error {
	if len(m) > maxMessage {
		return errTooLarge
	}
	return c.write(true, m.seal(0))
}

// exchange sends the count messages that build makes, and returns their replies and the xid
// of the first. Unless since is zero, it also takes late replies to the messages from that xid on.
func (c *Conn) exchange(since uint32, count int, build func(i int, xid uint32) message) (replies []message, first uint32, err error) {
	c.mu.Lock()
	if c.lastXID > 1<<31 && since == 0 {
		c.lastXID = 0
	}
	first = c.lastXID + 1
	x := &exchange{first: cmp.Or(since, first), barrier: first + uint32(count), done: make(chan struct{})}
	c.current, c.lastXID = x, x.barrier
	c.mu.Unlock()
	for i := range count {
		if err := c.write(false, build(i, first+uint32(i)).seal(first+uint32(i))); err != nil {
			return nil, 0, err
		}
	}
	if err := c.write(true, newMessage(barrierRequest).seal(x.barrier)); err != nil {
		return nil, 0, err
	}
	select {
	case <-x.done:
		return x.replies, first, nil
	case <-c.done:
		return nil, 0, c.cause()
	}
}

// request fails if the bridge refuses any of the messages.
func (c *Conn) request(messages ...message) ([]message, error) {
	replies, _, err := c.exchange(0, len(messages), func(i int, _ uint32) message { return messages[i] })
	for _, m := range replies {
		if m.kind() == errorMessage {
			return nil, m.asError()
		}
	}
	return replies, err
}

// commit applies all changes as one bundle, or else none, and then returns those that the bridge refused, by position.
func (c *Conn) commit(count int, change func(i int) message) (refused map[int]error, err error) {
	const id = 1
	c.bundled.Store(int64(count))
	defer c.bundled.Store(0)
	// The bridge would commit a bundle without the changes that it refused on the way in.
	replies, first, err := c.exchange(0, count+1, func(i int, xid uint32) message {
		if i == 0 {
			return controlBundle(id, bundleOpen)
		}
		return inBundle(id, xid, change(i-1))
	})
	if err != nil {
		return nil, err
	}
	ending := bundleCommit
	if slices.ContainsFunc(replies, func(m message) bool { return m.kind() == errorMessage }) {
		ending = bundleDiscard
	}
	late, _, err := c.exchange(first, 1, func(int, uint32) message { return controlBundle(id, ending) })
	refused = map[int]error{}
	for _, m := range append(replies, late...) {
		at := int(m.xid()-first) - 1
		switch {
		case m.kind() != errorMessage:
		case at >= 0 && at < count:
			refused[at] = m.asError()
		case len(refused) == 0:
			return nil, m.asError()
		}
	}
	return refused, err
}
