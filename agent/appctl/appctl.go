// Package appctl answers ovs-appctl and ovn-appctl on a control socket, as the
// daemon that a role replaces would.
package appctl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"kiln/agent/wait"
	"kiln/ovsdb/jsonrpc"
)

// Command is one that a socket knows.
type Command struct {
	// Usage has a word for each argument, in brackets if it may be left out, and with dots if it may be repeated.
	Usage string
	Run   func(ctx context.Context, args []string) (string, error)
	// Then, if set, runs once the answer has been sent.
	Then func()
}

// Commands holds them by name.
type Commands map[string]Command

// Says returns a command without arguments that prints a line.
func Says(line func() string) Command {
	return Command{Run: func(context.Context, []string) (string, error) { return line() + "\n", nil }}
}

// Does returns a command without arguments that prints nothing.
func Does(work func()) Command {
	return Command{Run: func(context.Context, []string) (string, error) {
		work()
		return "", nil
	}}
}

// Serve answers clients until ctx ends, and then closes the listener.
func (c Commands) Serve(ctx context.Context, listener net.Listener) {
	const maxCommand = 64 << 10
	var clients sync.WaitGroup
	defer clients.Wait()
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for ctx.Err() == nil {
		stream, err := listener.Accept()
		if err != nil {
			wait.Pause(ctx, time.Second)
			continue
		}
		clients.Go(func() {
			conn := jsonrpc.NewConn(stream, maxCommand)
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			for m, err := conn.Read(); err == nil && m.ID != nil; m, err = conn.Read() {
				out, err := c.run(ctx, m)
				if err != nil {
					_ = conn.Refuse(m.ID, &jsonrpc.Error{Name: err.Error() + "\n"})
					continue
				}
				_ = conn.Reply(m.ID, jsonrpc.AppendString(nil, out))
				if c[m.Method].Then != nil {
					c[m.Method].Then()
				}
			}
		})
	}
}

func (c Commands) run(ctx context.Context, m *jsonrpc.Message) (string, error) {
	var args []string
	for _, param := range m.Params {
		text, _ := jsonrpc.String(param)
		args = append(args, text)
	}
	command, known := c[m.Method]
	switch most := len(strings.Fields(command.Usage)); {
	case m.Method == "list-commands":
		out := "The available commands are:\n  list-commands\n"
		for _, name := range slices.Sorted(maps.Keys(c)) {
			out += fmt.Sprintf("  %-23s %s\n", name, c[name].Usage)
		}
		return out, nil
	case !known:
		return "", fmt.Errorf("%q is not a valid command (use \"list-commands\" to see a list of valid commands)\n%s",
			m.Method, insteadOf(m.Method))
	case len(args) > most && !strings.Contains(command.Usage, "...") || len(args) < most-strings.Count(command.Usage, "["):
		return "", fmt.Errorf("usage: %s %s", m.Method, command.Usage)
	}
	return command.Run(ctx, args)
}

// ServeAs serves DAEMON.ctl in dir. It also keeps the pid file and the link by
// which `ovn-appctl -t DAEMON` finds that.
func (c Commands) ServeAs(ctx context.Context, dir, daemon string) error {
	pidfile, err := os.OpenFile(filepath.Join(dir, daemon+".pid"), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer pidfile.Close()
	// The tools believe a pid file only while its process holds this lock.
	if err := unix.FcntlFlock(pidfile.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return fmt.Errorf("another process holds %s: %w", pidfile.Name(), err)
	}
	defer os.Remove(pidfile.Name())
	stale, _ := filepath.Glob(filepath.Join(dir, daemon+".*.ctl"))
	for _, path := range stale {
		_ = os.Remove(path)
	}
	link := filepath.Join(dir, fmt.Sprintf("%s.%d.ctl", daemon, os.Getpid()))
	defer os.Remove(link)
	listener, err := jsonrpc.Endpoint{Path: filepath.Join(dir, daemon+".ctl")}.Listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	_, err = pidfile.WriteAt(fmt.Appendf(nil, "%d\n", os.Getpid()), 0)
	if err = errors.Join(err, pidfile.Truncate(int64(len(fmt.Sprintln(os.Getpid())))), os.Symlink(daemon+".ctl", link)); err == nil {
		c.Serve(ctx, listener)
	}
	return err
}
