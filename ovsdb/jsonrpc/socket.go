package jsonrpc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// maxSocketPath is the longest path that fits a Unix socket's address.
const maxSocketPath = 107

// Dial connects to the remote.
func (r Remote) Dial(ctx context.Context) (net.Conn, error) {
	var dialer net.Dialer
	if r.network != "unix" {
		return dialer.DialContext(ctx, "tcp", r.address)
	}
	return DialUnix(ctx, r.address)
}

// DialUnix connects to a Unix socket, however long its path.
func DialUnix(ctx context.Context, path string) (net.Conn, error) {
	short, release, err := shortPath(path)
	if err != nil {
		return nil, err
	}
	defer release()
	return new(net.Dialer).DialContext(ctx, "unix", short)
}

// Listen opens the endpoint. A Unix socket is closed to other users, replaces
// one that a dead process left behind, and is removed when it is closed.
func (e Endpoint) Listen() (net.Listener, error) {
	listener, err := e.listen()
	if err != nil {
		return nil, fmt.Errorf("listener %s: %w", e, err)
	}
	return listener, nil
}

func (e Endpoint) listen() (net.Listener, error) {
	switch {
	case e.Path != "":
		return listenUnix(e.Path)
	case e.TCP.Addr().Is4():
		// Plain "tcp" would widen 0.0.0.0 to every IPv6 address as well.
		return net.Listen("tcp4", e.TCP.String())
	}
	return net.Listen("tcp", e.TCP.String())
}

func listenUnix(path string) (net.Listener, error) {
	short, release, err := shortPath(path)
	if err != nil {
		return nil, err
	}
	defer release()
	if err := removeStaleSocket(short); err != nil {
		return nil, err
	}
	// The file takes its mode from the socket, so it is never open to others.
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var chmodErr error
		err := raw.Control(func(fd uintptr) { chmodErr = syscall.Fchmod(int(fd), 0o660) })
		return errors.Join(err, chmodErr)
	}}
	listener, err := config.Listen(context.Background(), "unix", short)
	if err != nil {
		return nil, err
	}
	listener.(*net.UnixListener).SetUnlinkOnClose(false)
	return &unixListener{Listener: listener, path: path}, nil
}

func removeStaleSocket(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return errors.New("a file that is not a socket is in the way")
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		conn.Close()
		return errors.New("another process is listening there")
	}
	if !errors.Is(err, syscall.ECONNREFUSED) {
		return err
	}
	return os.Remove(path)
}

// shortPath returns a name for path that fits a socket's address, and is valid
// until release is called.
func shortPath(path string) (short string, release func(), err error) {
	if len(path) <= maxSocketPath {
		return path, func() {}, nil
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)), func() { dir.Close() }, nil
}

// unixListener knows its socket by the real path, not the shortened one.
type unixListener struct {
	net.Listener
	path   string
	unlink sync.Once
}

func (l *unixListener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: l.path} }

func (l *unixListener) Close() error {
	l.unlink.Do(func() { os.Remove(l.path) })
	return l.Listener.Close()
}
