package packetin

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A lesson is a MAC behind a port: a router's neighbour if it has an IP
// address, and otherwise a station on a switch.
type lesson struct {
	Neighbor
	mac ether.MAC
}

func (s *Service) learn(service lflow.Service, p of.PacketIn) error {
	l := lesson{Neighbor{Port: portOf(&p, lflow.InportField)}, ether.MAC(p.Packet[6:12])}
	if service != lflow.ServicePutFDB {
		l.IP = netip.AddrFrom16(p.Get(lflow.NeighborField).Bytes()).Unmap()
	}
	if l.mac.IsZero() || l.mac.IsMulticast() || l.IP.IsUnspecified() || l.IP.IsMulticast() {
		return errMalformed
	}
	// Packets keep coming until the flow for the row is installed.
	if s.learned[l] {
		return nil
	}
	select {
	case s.lessons <- l:
		s.learned[l] = true
		return nil
	default:
		return errors.New("too many addresses wait to be recorded")
	}
}

// record writes lessons to the Southbound, as many at once as are waiting.
func (s *Service) record(ctx context.Context) {
	for {
		select {
		case first := <-s.lessons:
			ops := s.operations(first)
			for range len(s.lessons) {
				ops = append(ops, s.operations(<-s.lessons)...)
			}
			if err := s.SB.Transact(ctx, ops...); err != nil && ctx.Err() == nil {
				s.Log.Debug("cannot record learned addresses", "cause", err)
			}
		case <-ctx.Done():
			return
		}
	}
}

// operations replace the row rather than look for it, since another chassis may
// be learning the same thing.
func (s *Service) operations(l lesson) []ovsdb.Op {
	now := time.Now().UnixMilli()
	if !l.IP.IsValid() {
		table, datapath := sb.FDBTable, int64(l.Datapath)
		return []ovsdb.Op{
			ovsdb.DeleteWhere(table.Name, table.MAC.Equals(l.mac.String()), table.DPKey.Equals(datapath)),
			ovsdb.Insert(table.Name, ovsdb.NewUUID(), table.MAC.Is(l.mac.String()), table.DPKey.Is(datapath), table.PortKey.Is(int64(l.Key)), table.Timestamp.Is(now)),
		}
	}
	s.mu.Lock()
	port, ok := s.routerPorts[l.Port]
	s.mu.Unlock()
	if !ok {
		return nil
	}
	table := sb.MACBindingTable
	return []ovsdb.Op{
		ovsdb.DeleteWhere(table.Name, table.LogicalPort.Equals(port.Name), table.IP.Equals(l.IP.String())),
		ovsdb.Insert(table.Name, ovsdb.NewUUID(), table.LogicalPort.Is(port.Name), table.IP.Is(l.IP.String()), table.MAC.Is(l.mac.String()),
			table.Datapath.Is(port.Datapath), table.Timestamp.Is(now)),
	}
}
