package packetin

import (
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"time"

	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A learnedAddress is something behind a port that the Southbound must hear of.
type learnedAddress struct {
	Neighbor
	mac ether.MAC
}

// write passes over repeats: packets keep coming until the row has its flow.
func (s *Service) write(l learnedAddress, ops ...ovsdb.Op) error {
	if s.written[l] {
		return nil
	}
	if !offerTo(s.writes, ops) {
		return errors.New("too many addresses wait to be recorded")
	}
	s.written[l] = true
	return nil
}

// record commits as many writes at once as are waiting.
func (s *Service) record(ctx context.Context) {
	for {
		select {
		case ops := <-s.writes:
			batch := [][]ovsdb.Op{ops}
			for range len(s.writes) {
				batch = append(batch, <-s.writes)
			}
			s.commit(ctx, batch)
		case <-ctx.Done():
			return
		}
	}
}

// commit halves a batch that is refused, so that one write does not take the others along.
func (s *Service) commit(ctx context.Context, batch [][]ovsdb.Op) {
	err := s.SB.Transact(ctx, slices.Concat(batch...)...)
	if _, isRefused := errors.AsType[*ovsdb.TxnError](err); isRefused && len(batch) > 1 {
		s.commit(ctx, batch[:len(batch)/2])
		s.commit(ctx, batch[len(batch)/2:])
	} else if err != nil && ctx.Err() == nil {
		s.Log.Debug("cannot record learned addresses", "cause", err)
	}
}

// Refresh says that a learned address is still in use, so that northd keeps its row.
func (s *Service) Refresh(table string, row ovsdb.UUID) {
	offerTo(s.writes, []ovsdb.Op{ovsdb.Update(table, row, sb.FDBTable.Timestamp.Is(time.Now().UnixMilli()))})
}

// A Question asks a neighbour whether it still has its address.
type Question struct {
	Neighbor
	MAC, FromMAC ether.MAC
	From         netip.Addr
}

// Ask sends a question out of the router's port.
func (s *Service) Ask(q Question) {
	packet, err := solicit(between(q.FromMAC, q.From, q.MAC, q.IP), q.IP)
	s.sender(q.as(lflow.OutportField).Resubmit(lflow.TableLocalOutput))(packet, err)
}

var errUnknownPort = errors.New("the port is not known")

// senderOf returns the neighbour that a packet tells a router of.
func senderOf(p *of.PacketIn) Neighbor {
	return Neighbor{portOf(p, lflow.InportField), netip.AddrFrom16(p.Get(lflow.NeighborField).Bytes()).Unmap()}
}

// learn replaces the row rather than look for it, since another chassis may be
// learning the same thing.
func (s *Service) learn(service lflow.Service, p of.PacketIn) error {
	l := learnedAddress{Neighbor: Neighbor{Port: portOf(&p, lflow.InportField)}, mac: ether.MAC(p.Packet[6:12])}
	now := time.Now().UnixMilli()
	if l.mac.IsZero() || l.mac.IsMulticast() {
		return errMalformed
	}
	if service == lflow.ServicePutFDB {
		return s.learnMAC(l, now)
	}
	l.Neighbor = senderOf(&p)
	if l.IP.IsUnspecified() || l.IP.IsMulticast() {
		return errMalformed
	}
	port, ok := s.Bindings.get(l.Port)
	if !ok {
		return errUnknownPort
	}
	table := sb.MACBindingTable
	return s.write(l, ovsdb.DeleteWhere(table.Name, table.LogicalPort.Equals(port.Name), table.IP.Equals(l.IP.String())),
		ovsdb.Insert(table.Name, ovsdb.NewUUID(), table.LogicalPort.Is(port.Name), table.IP.Is(l.IP.String()), table.MAC.Is(l.mac.String()),
			table.Datapath.Is(port.Datapath), table.Timestamp.Is(now)))
}

// learnMAC lets a physical network take no MAC from a workload, whose frames other hosts hear by way of that network.
func (s *Service) learnMAC(l learnedAddress, now int64) error {
	table := sb.FDBTable
	where := []ovsdb.Condition{table.MAC.Equals(l.mac.String()), table.DPKey.Equals(int64(l.Datapath))}
	insert := ovsdb.Insert(table.Name, ovsdb.NewUUID(), table.MAC.Is(l.mac.String()), table.DPKey.Is(int64(l.Datapath)),
		table.PortKey.Is(int64(l.Key)), table.Timestamp.Is(now))
	if port, _ := s.Bindings.get(l.Port); !port.IsLocalnet {
		return s.write(l, ovsdb.DeleteWhere(table.Name, where...), insert)
	}
	known, isKnown := s.macs.find(s.SB.View().Data, macKey{datapath: int64(l.Datapath), mac: l.mac.String()})
	if !isKnown {
		return s.write(l, insert) // the table's index refuses it if this host is late
	}
	if holder, _ := s.Bindings.get(Port{l.Datapath, uint32(known.PortKey())}); !holder.IsLocalnet {
		return nil
	}
	return s.write(l, ovsdb.Delete(table.Name, known.UUID()), insert)
}

// bindVirtual writes once for each packet, so the parent that spoke last wins.
func (s *Service) bindVirtual(from Port, parameters []byte) error {
	if len(parameters) != 4 {
		return errMalformed
	}
	key := binary.BigEndian.Uint32(parameters)
	parent, hasParent := s.Bindings.get(from)
	virtual, ok := s.Bindings.get(Port{from.Datapath, key})
	if !ok || !hasParent {
		return errUnknownPort
	}
	if !offerTo(s.writes, []ovsdb.Op{ovsdb.Update(sb.PortBindingTable.Name, virtual.Row,
		sb.PortBindingTable.Chassis.Is(parent.Chassis), sb.PortBindingTable.VirtualParent.Is(parent.Name))}) {
		return errors.New("too many changes wait to be recorded")
	}
	return nil
}

// ActivatedOption lists the chassis to which a migrating port has sent a RARP.
const ActivatedOption = "additional-chassis-activated"

func (s *Service) activate(from Port) error {
	port, _ := s.Bindings.get(from)
	if port.Awaiting != "" {
		s.Arrived.put(port.Awaiting, &struct{}{})
		return nil
	}
	if port.Activated == "" {
		return errUnknownPort
	}
	table := sb.PortBindingTable
	key := ovsdb.AtomOf(ActivatedOption)
	return s.write(learnedAddress{Neighbor: Neighbor{Port: from}},
		ovsdb.Mutate(table.Name, port.Row, string(table.Options), ovsdb.SetOf(key),
			ovsdb.MapOf(ovsdb.Pair{Key: key, Value: ovsdb.AtomOf(port.Activated)})))
}
