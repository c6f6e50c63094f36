package cni

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// callPatience is longer than anything that the agent waits for.
const callPatience = 2 * time.Minute

func call(socket string, request Request, netns *os.File) (response Response, err error) {
	// Through its directory, a socket's path may be of any length.
	dir, err := os.Open(filepath.Dir(socket))
	if err != nil {
		return response, err
	}
	defer dir.Close()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(socket))})
	if err != nil {
		return response, fmt.Errorf("%s: %w", socket, errors.Unwrap(err))
	}
	defer conn.Close()
	if err := send(conn, request, netns); err != nil {
		return response, err
	}
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return response, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(reply.Body)
		return response, fmt.Errorf("%s: %s", socket, bytes.TrimSpace(text))
	}
	return response, json.NewDecoder(reply.Body).Decode(&response)
}

func send(conn *net.UnixConn, request Request, netns *os.File) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	var rights []byte
	if netns != nil {
		rights = unix.UnixRights(int(netns.Fd()))
	}
	if err := conn.SetDeadline(time.Now().Add(callPatience)); err != nil {
		return err
	}
	head := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: kiln\r\nConnection: close\r\nContent-Length: %d\r\n\r\n", Route, len(body))
	if _, _, err := conn.WriteMsgUnix(head, rights, nil); err != nil {
		return err
	}
	_, err = conn.Write(body)
	return err
}

// Serve is server.Serve for a Unix socket on which requests may bring a
// namespace, which Namespace then returns.
func Serve(server *http.Server, listener net.Listener) error {
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	return server.Serve(fileListener{listener})
}

type connKey struct{}

// Namespace returns the file that came with a request, or nil. It is open until
// the handler returns.
func Namespace(ctx context.Context) *os.File {
	conn, ok := ctx.Value(connKey{}).(*fileConn)
	if !ok {
		return nil
	}
	conn.mu.Lock()
	defer conn.mu.Unlock()
	return conn.file
}

type fileListener struct{ net.Listener }

func (l fileListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if socket, ok := conn.(*net.UnixConn); ok {
		return &fileConn{UnixConn: socket}, nil
	}
	return conn, err
}

// A fileConn keeps the first file that it is sent.
type fileConn struct {
	*net.UnixConn
	mu   sync.Mutex
	file *os.File
}

func (c *fileConn) Read(p []byte) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	n, size, _, _, err := c.ReadMsgUnix(p, control)
	messages, _ := unix.ParseSocketControlMessage(control[:max(size, 0)])
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range messages {
		descriptors, _ := unix.ParseUnixRights(&m)
		for _, fd := range descriptors {
			if c.file == nil {
				c.file = os.NewFile(uintptr(fd), "network namespace")
			} else {
				unix.Close(fd)
			}
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.EOF
	}
	return max(n, 0), err
}

func (c *fileConn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file != nil {
		c.file.Close()
	}
	return c.UnixConn.Close()
}
