package bench

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

// dial waits for the socket to be there.
func (r run) dial(socket string) net.Conn {
	for end := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		conn, err := net.Dial("unix", socket)
		if err == nil {
			return conn
		} else if time.Now().After(end) {
			r.Fatal(err)
		}
	}
}

// A rawClient parses nothing, so that the server has most of the machine.
type rawClient struct {
	io.ReadWriteCloser
	buffer []byte
	// tail is the end of what was read, in case a marker spans two reads.
	tail     int
	received int
}

func (r run) raw(socket string, bufferSize int) *rawClient {
	// A blocking socket spares the server from waking Go's poller with every write.
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	r.lab.Check(err)
	r.lab.Check(errors.Join(syscall.Connect(fd, &syscall.SockaddrUnix{Name: socket}),
		syscall.SetsockoptTimeval(fd, syscall.SOL_SOCKET, syscall.SO_RCVTIMEO, new(syscall.NsecToTimeval(patience.Nanoseconds())))))
	c := &rawClient{ReadWriteCloser: os.NewFile(uintptr(fd), socket), buffer: make([]byte, bufferSize)}
	r.Cleanup(func() { c.Close() })
	return c
}

func (c *rawClient) send(method, params string) error {
	_, err := fmt.Fprintf(c, `{"id":1,"method":%q,"params":[%s]}`, method, params)
	return err
}

// until reads up to a marker, and returns the last piece that it read.
func (c *rawClient) until(marker string) ([]byte, error) {
	for {
		n, err := c.Read(c.buffer[c.tail:])
		c.received += n
		if err != nil {
			return nil, err
		}
		piece := c.buffer[:c.tail+n]
		if bytes.Contains(piece, []byte(marker)) {
			c.tail = 0
			return piece, nil
		}
		c.tail = copy(c.buffer, piece[max(0, len(piece)-len(marker)):])
	}
}

// ask sends a request whose answer may be large, and another whose id marks its end.
func (c *rawClient) ask(method, params string) error {
	const marker = "~over~"
	if err := c.send(method, params); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(c, `{"id":%q,"method":"list_dbs","params":[]}`, marker); err != nil {
		return err
	}
	_, err := c.until(marker)
	return err
}

// write makes one durable change to the row of a table that has one, and returns how long that took.
func (c *rawClient) write(database, table, key string) (time.Duration, error) {
	start := time.Now()
	err := c.send("transact",
		fmt.Sprintf(`%q,{"op":"update","table":%q,"where":[],"row":{"external_ids":["map",[["key",%q]]]}},{"op":"commit","durable":true}`,
			database, table, key))
	if err != nil {
		return 0, err
	}
	err = c.expect(`"count":1`)
	return time.Since(start), err
}

func (c *rawClient) expect(text string) error {
	answer, err := c.until(`"error"`)
	if err == nil && !bytes.Contains(answer, []byte(text)) {
		err = fmt.Errorf("the server answers %s", answer)
	}
	return err
}

// insert adds a row of its own to the Northbound, so that writers do not conflict.
func (c *rawClient) insert(name string) (time.Duration, error) {
	start := time.Now()
	err := c.send("transact",
		fmt.Sprintf(
			`"OVN_Northbound",{"op":"insert","table":"Address_Set","row":{"name":%q,"addresses":"10.0.0.1"}},`+
				`{"op":"commit","durable":true}`, name))
	if err != nil {
		return 0, err
	}
	err = c.expect(`"uuid"`)
	return time.Since(start), err
}
