package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"kiln/datapath/host"
	"kiln/e2e/eventually"
)

// The files in a lab's directory that list what it made.
const (
	namespaceRecord = "namespaces"
	processRecord   = "processes"
)

// Namespace is a network namespace.
type Namespace struct {
	lab *Lab
	// Name is the one that `ip netns` knows.
	Name string
}

func (l *Lab) record(file, line string) {
	f, err := os.OpenFile(filepath.Join(l.Dir, file), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	l.Check(err)
	_, err = fmt.Fprintln(f, line)
	l.Check(errors.Join(err, f.Close()))
}

// Namespace makes a namespace with only its loopback interface.
func (l *Lab) Namespace(name string) *Namespace {
	l.t.Helper()
	n := &Namespace{l, l.prefix + name}
	l.record(namespaceRecord, n.Name)
	l.Run("ip", "netns", "add", n.Name)
	n.IP("link set lo up")
	return n
}

// Path returns the namespace's file.
func (n *Namespace) Path() string { return "/run/netns/" + n.Name }

// Delete removes the namespace, as a container's end does.
func (n *Namespace) Delete() { n.lab.Run("ip", "netns", "delete", n.Name) }

// IP runs commands of ip(8) in the namespace.
func (n *Namespace) IP(commands ...string) string {
	n.lab.t.Helper()
	out, err := n.lab.Try(strings.Join(commands, "\n"), nil, "ip", "-n", n.Name, "-batch", "-")
	n.lab.Check(err)
	return out
}

// Do runs work in the namespace. The sockets that it opens stay there.
func (n *Namespace) Do(work func() error) error {
	file, err := os.Open(n.Path())
	if err != nil {
		return err
	}
	defer file.Close()
	return host.InNamespace(file, work)
}

// Sysctl sets a value below /proc/sys/net.
func (n *Namespace) Sysctl(path, value string) {
	n.lab.t.Helper()
	n.lab.Check(n.Do(func() error { return os.WriteFile("/proc/sys/net/"+path, []byte(value), 0) }))
}

// Process is a daemon in a namespace.
type Process struct {
	lab   *Lab
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

// Start runs a daemon until the lab ends, with its output in the file log.
func (n *Namespace) Start(log, program string, args ...string) *Process {
	n.lab.t.Helper()
	return n.start(log, nil, program, args...)
}

func (n *Namespace) start(log string, env []string, program string, args ...string) *Process {
	l := n.lab
	l.t.Helper()
	out, err := os.OpenFile(log, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	l.Check(err)
	defer out.Close()
	p := &Process{lab: l, log: log, ended: make(chan struct{})}
	p.cmd = exec.Command("nsenter", append([]string{"--net=" + n.Path(), program}, args...)...)
	p.cmd.Env = append(os.Environ(), env...)
	p.cmd.Stdout = out
	p.cmd.Stderr = out
	// A session of its own keeps Ctrl-C for the one who cleans up.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if !l.lasting {
		p.cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	}
	started := make(chan error)
	go func() {
		// Pdeathsig follows the thread, so this one must last as long as the child.
		runtime.LockOSThread()
		defer close(p.ended)
		started <- p.cmd.Start()
		_ = p.cmd.Wait()
	}()
	l.Check(<-started)
	l.record(processRecord, fmt.Sprint(p.cmd.Process.Pid, " ", startTimeOf(p.cmd.Process.Pid)))
	return p
}

// Adopt makes a daemon that has detached itself end with the lab.
func (l *Lab) Adopt(pidfile string) {
	l.t.Helper()
	text, err := os.ReadFile(pidfile)
	l.Check(err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	l.Check(err)
	l.record(processRecord, fmt.Sprint(pid, " ", startTimeOf(pid)))
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

func (p *Process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Signal sends a signal.
func (p *Process) Signal(signal syscall.Signal) { p.lab.Check(p.cmd.Process.Signal(signal)) }

// Kill ends the process with SIGKILL.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.ended
}

// Stop ends the process with SIGTERM, and returns its exit status.
func (p *Process) Stop() int {
	p.lab.t.Helper()
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.ended:
	case <-time.After(commandPatience):
		p.lab.t.Fatalf("%s: the process does not stop", p.log)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Log returns all that the process, and those before it in its place, have printed.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// startTimeOf tells a process from a later one with its pid. It is empty once
// the process has ended.
func startTimeOf(pid int) string {
	const state, startTime = 0, 19
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) <= startTime || fields[state] == "Z" {
		return ""
	}
	return fields[startTime]
}

// Remove ends the processes of the lab in dir, and removes its namespaces and files.
func Remove(dir string) (failures error) {
	processes, _ := os.ReadFile(filepath.Join(dir, processRecord))
	for _, line := range slices.Backward(slices.Collect(strings.Lines(string(processes)))) {
		number, started, _ := strings.Cut(strings.TrimSpace(line), " ")
		pid, _ := strconv.Atoi(number)
		failures = errors.Join(failures, eventually.Poll(context.Background(), func() error {
			if started == "" || startTimeOf(pid) != started {
				return nil
			}
			return errors.Join(fmt.Errorf("process %d does not end", pid), syscall.Kill(pid, syscall.SIGKILL))
		}))
	}
	namespaces, _ := os.ReadFile(filepath.Join(dir, namespaceRecord))
	for name := range strings.FieldsSeq(string(namespaces)) {
		path := "/run/netns/" + name
		_ = syscall.Unmount(path, syscall.MNT_DETACH) // it may be gone, or half made
		failures = errors.Join(failures, os.RemoveAll(path))
	}
	return errors.Join(failures, os.RemoveAll(dir))
}
