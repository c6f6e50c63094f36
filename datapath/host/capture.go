package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Tap returns a file of which each read is one frame that passes an interface, in either direction,
// and the filter if there is one. Without a name, it is for all interfaces.
func Tap(name string, filter ...bpf.Instruction) (*os.File, error) {
	link := new(net.Interface)
	if name != "" {
		var err error
		if link, err = net.InterfaceByName(name); err != nil {
			return nil, fmt.Errorf("the interface %s: %w", name, err)
		}
	}
	// Without a protocol the socket hears nothing until it is bound.
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open a packet socket: %w", err)
	}
	if len(filter) > 0 {
		err = attachFilter(socket, filter)
	}
	if everything := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL)); err == nil {
		err = unix.Bind(socket, &unix.SockaddrLinklayer{Protocol: everything, Ifindex: link.Index})
	}
	if err != nil {
		unix.Close(socket)
		return nil, fmt.Errorf("listen on %s: %w", name, err)
	}
	return os.NewFile(uintptr(socket), name), nil
}

// ReadTap reads a frame, and also returns the index of its interface.
func ReadTap(tap *os.File, frame []byte) (size, link int, err error) {
	raw, err := tap.SyscallConn()
	if err != nil {
		return 0, 0, err
	}
	var from unix.Sockaddr
	var failure error
	err = raw.Read(func(socket uintptr) bool {
		size, from, failure = unix.Recvfrom(int(socket), frame, 0)
		return !errors.Is(failure, unix.EAGAIN)
	})
	if address, ok := from.(*unix.SockaddrLinklayer); ok {
		link = address.Ifindex
	}
	return size, link, errors.Join(err, failure)
}

func attachFilter(socket int, filter []bpf.Instruction) error {
	raw, err := bpf.Assemble(filter)
	if err != nil {
		return err
	}
	program := make([]unix.SockFilter, len(raw))
	for i, step := range raw {
		program[i] = unix.SockFilter{Code: step.Op, Jt: step.Jt, Jf: step.Jf, K: step.K}
	}
	return unix.SetsockoptSockFprog(socket, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER,
		&unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
}
