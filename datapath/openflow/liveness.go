package openflow

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// ovs-vswitchd answers nothing while it commits a bundle or reconfigures itself. So how
// long it may be silent depends on what the kernel says of its process.
const (
	probeInterval   = time.Second
	stoppedPatience = 3 * time.Second
	idlePatience    = 10 * time.Second
	workingPatience = 2 * time.Minute
	// messagePatience is added for each message of a bundle, unless the process is seen not to work.
	messagePatience = time.Millisecond
)

// A process is what can be seen of the one at the other end.
type process struct {
	isKnown, isStopped, isRunnable bool
	// cpuTime is only to be compared.
	cpuTime string
}

// peerOf returns zero if the process is in another PID namespace.
func peerOf(stream net.Conn) (pid int) {
	socket, ok := stream.(*net.UnixConn)
	if !ok {
		return 0
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil {
			pid = int(peer.Pid)
		}
	})
	return pid
}

func observe(pid int) process {
	const state, userTime, systemTime = 0, 11, 12
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if err != nil || len(fields) <= systemTime {
		return process{}
	}
	return process{
		isKnown:    true,
		isStopped:  bytes.ContainsAny(fields[state], "Tt"),
		isRunnable: bytes.ContainsAny(fields[state], "RD"),
		cpuTime:    string(fields[userTime]) + " " + string(fields[systemTime]),
	}
}

// A silence is a run of probes without an answer. It counts probes rather than
// reading the clock, so a pause of this process is not blamed on the other.
type silence struct {
	length, idle time.Duration
	last         process
}

// extend adds one probe, and returns an error once patience has run out.
func (s *silence) extend(now process, messages int) error {
	s.length += probeInterval
	s.idle += probeInterval
	if now.isRunnable || now.cpuTime != s.last.cpuTime && s.last.isKnown {
		s.idle = 0
	}
	s.last = now
	extra := time.Duration(messages) * messagePatience
	switch {
	case now.isStopped && s.idle >= stoppedPatience:
		return fmt.Errorf("%w: its process is stopped", ErrSilent)
	case now.isKnown && s.idle >= idlePatience:
		return fmt.Errorf("%w: its process has done nothing for %v", ErrSilent, idlePatience)
	case !now.isKnown && s.length >= idlePatience+extra, s.length >= workingPatience+extra:
		return fmt.Errorf("%w: it has been silent for %v", ErrSilent, s.length)
	}
	return nil
}

// watch ends the connection when the bridge has fallen silent, which is the deadline of every exchange.
func (c *Conn) watch() {
	pid := peerOf(c.stream)
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	var quiet silence
	for {
		select {
		case <-c.done:
			return
		case <-ticker.C:
		}
		c.queueEcho(newMessage(echoRequest).seal(0))
		if c.heard.Swap(false) {
			quiet = silence{}
			continue
		}
		err := quiet.extend(observe(pid), int(c.bundled.Load()))
		if err != nil {
			c.end(err)
		}
	}
}
