package inpod

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"kiln/agent/wait"
)

const ovsSchema = "/usr/share/openvswitch/vswitch.ovsschema"

// OpenVSwitch is that of the image.
type OpenVSwitch struct {
	Log             *slog.Logger
	RunDir, DataDir string
}

// Run keeps both daemons running until ctx ends. It stands by on a host that has its own.
func (o OpenVSwitch) Run(ctx context.Context) error {
	lock, err := o.lock(ctx)
	if err != nil || ctx.Err() != nil {
		return err
	}
	defer lock.Close()
	if isMigrating() {
		return o.followCue(ctx)
	}
	if o.answers() {
		o.Log.Info("this host has its own Open vSwitch, so the Pod stands by")
		<-ctx.Done()
		return nil
	}
	return o.runDaemons(ctx)
}

func (o OpenVSwitch) runDaemons(ctx context.Context) error {
	if err := o.prepareDatabase(ctx); err != nil {
		return err
	}
	// The database outlasts the switch, which would else log its loss.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	var server sync.WaitGroup
	defer server.Wait()
	defer stopServing()
	server.Go(func() { o.supervise(serving, "ovsdb-server", o.database(), "--remote=punix:"+o.socket()) })
	if _, err := o.tool(ctx, "ovs-vsctl", "--no-wait", "--retry", "--timeout=60", "init"); err != nil && ctx.Err() == nil {
		return err
	}
	o.supervise(ctx, "ovs-vswitchd", "unix:"+o.socket())
	return nil
}

// lock waits for an earlier Pod that is still ending, whose daemons would pass for the host's own.
func (o OpenVSwitch) lock(ctx context.Context) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(o.DataDir, "pod.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		if !wait.Pause(ctx, retryPause) {
			return nil, file.Close()
		}
	}
	return file, nil
}

func (o OpenVSwitch) socket() string   { return filepath.Join(o.RunDir, "db.sock") }
func (o OpenVSwitch) database() string { return filepath.Join(o.DataDir, "conf.db") }

func (o OpenVSwitch) answers() bool { return isListening(o.socket()) }

func isListening(socket string) bool {
	conn, err := net.DialTimeout("unix", socket, time.Second)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func (o OpenVSwitch) prepareDatabase(ctx context.Context) error {
	_, err := os.Stat(o.database())
	if errors.Is(err, os.ErrNotExist) {
		_, err = o.tool(ctx, "ovsdb-tool", "create", o.database(), ovsSchema)
		return err
	}
	answer, err := o.tool(ctx, "ovsdb-tool", "needs-conversion", o.database(), ovsSchema)
	if err != nil || answer != "yes" {
		return err
	}
	// A conversion drops what the image's schema lacks.
	content, err := os.ReadFile(o.database())
	if err == nil {
		err = writeFile(o.database()+".before-conversion", content, 0o600)
	}
	if err == nil {
		_, err = o.tool(ctx, "ovsdb-tool", "convert", o.database(), ovsSchema)
	}
	return err
}

func (o OpenVSwitch) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "OVS_RUNDIR="+o.RunDir, "OVS_DBDIR="+o.DataDir)
	return cmd
}

func (o OpenVSwitch) tool(ctx context.Context, program string, args ...string) (string, error) {
	out, err := o.command(ctx, program, args...).CombinedOutput()
	text := strings.TrimSpace(string(out))
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, text)
	}
	return text, nil
}

// supervise starts a daemon again at once, where the kubelet would wait ever longer. SIGTERM leaves the kernel's datapath in place.
func (o OpenVSwitch) supervise(ctx context.Context, program string, args ...string) {
	args = append(args, "--pidfile", "--overwrite-pidfile", "-vsyslog:off", "-vconsole:info")
	for more := true; more; more = wait.Pause(ctx, retryPause/4) {
		cmd := o.command(ctx, program, args...)
		cmd.Stderr = os.Stderr
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		cmd.WaitDelay = 10 * time.Second
		err := cmd.Run()
		if ctx.Err() == nil {
			o.Log.Warn("a daemon has ended, and is started again", "program", program, "cause", err)
		}
	}
}
