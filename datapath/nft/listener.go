package nft

import (
	"errors"
	"slices"
	"syscall"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// A listener has the kernel's notices of what others write. Nobody waits for them: they are
// read when the generation has changed. The library's monitor would hide that some were lost.
type listener struct{ fd int }

// listenAfter returns nil if it cannot be sure to hear all transactions after a generation.
func listenAfter(generation uint32) *listener {
	const room = 8 << 20
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_NETFILTER)
	if err != nil {
		return nil
	}
	l := &listener{fd: fd}
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, room) // with less, more is lost and written anew
	err = unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)})
	if err != nil || currentGeneration() != generation {
		l.close()
		return nil
	}
	return l
}

func (l *listener) close() {
	if l != nil {
		_ = unix.Close(l.fd)
	}
}

// spared reports whether all the transactions from one generation to another are known to have left a table alone.
func (l *listener) spared(table *nftables.Table, from, to uint32) bool {
	// The kernel raises the generation first, and then sends the notices.
	const patienceMs = 100
	if l == nil || from == 0 {
		return false
	}
	for buffer := make([]byte, 64<<10); from != to; {
		size, err := unix.Read(l.fd, buffer)
		if errors.Is(err, unix.EAGAIN) {
			if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}}, patienceMs); ready > 0 {
				continue
			}
		}
		if err != nil {
			return false
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:size])
		if err != nil || slices.ContainsFunc(messages, func(m syscall.NetlinkMessage) bool { return concerns(m, table) }) {
			return false
		}
		for _, m := range messages {
			if m.Header.Type&0xff == unix.NFT_MSG_NEWGEN {
				from = generationIn(m.Data)
			}
		}
	}
	return true
}

// concerns relies on each kind of notice having its table's name in the first kind of attribute.
func concerns(m syscall.NetlinkMessage, table *nftables.Table) bool {
	if len(m.Data) < nl.SizeofNfgenmsg {
		return true
	}
	if m.Header.Type&0xff == unix.NFT_MSG_NEWGEN || m.Data[0] != byte(table.Family) {
		return false
	}
	attributes, _ := nl.ParseRouteAttr(m.Data[nl.SizeofNfgenmsg:])
	at := slices.IndexFunc(attributes, func(a syscall.NetlinkRouteAttr) bool { return a.Attr.Type == unix.NFTA_TABLE_NAME })
	return at < 0 || unix.ByteSliceToString(attributes[at].Value) == table.Name
}
