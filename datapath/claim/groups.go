package claim

import (
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

// memberships keeps a link in the multicast groups to which neighbour solicitations go.
type memberships struct {
	link    int
	sockets []int
	groups  map[netip.Addr]*membership
}

// A membership may serve several addresses, as a group has only their last bits.
type membership struct{ socket, users int }

func newMemberships(link int) memberships {
	return memberships{link: link, groups: map[netip.Addr]*membership{}}
}

func (m *memberships) set(socket, option int, group netip.Addr) error {
	return unix.SetsockoptIPv6Mreq(socket, unix.IPPROTO_IPV6, option, &unix.IPv6Mreq{Multiaddr: group.As16(), Interface: uint32(m.link)})
}

// join opens another socket only when the others are full, which takes some hundreds of groups.
func (m *memberships) join(group netip.Addr) error {
	if joined := m.groups[group]; joined != nil {
		joined.users++
		return nil
	}
	for _, socket := range m.sockets {
		err := m.joinOn(socket, group)
		if !errors.Is(err, unix.ENOMEM) && !errors.Is(err, unix.ENOBUFS) {
			return err
		}
	}
	socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open a socket for multicast groups: %w", err)
	}
	err = m.joinOn(socket, group)
	if err != nil {
		unix.Close(socket)
		return err
	}
	m.sockets = append(m.sockets, socket)
	return nil
}

func (m *memberships) joinOn(socket int, group netip.Addr) error {
	err := m.set(socket, unix.IPV6_JOIN_GROUP, group)
	if err != nil {
		return fmt.Errorf("join the group %v: %w", group, err)
	}
	m.groups[group] = &membership{socket: socket, users: 1}
	return nil
}

func (m *memberships) leave(group netip.Addr) {
	joined := m.groups[group]
	joined.users--
	if joined.users == 0 {
		_ = m.set(joined.socket, unix.IPV6_LEAVE_GROUP, group) // it fails only if the link has gone
		delete(m.groups, group)
	}
}

func (m *memberships) close() {
	for _, socket := range m.sockets {
		unix.Close(socket)
	}
}
