package packetin

import (
	"errors"
	"time"

	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// eventPause is the least time between two events of one VIP.
const eventPause = 10 * time.Second

// raiseEvent replaces this chassis's earlier row for the VIP, so that clients cannot fill a table which nobody reads.
func (s *Service) raiseEvent(e lflow.Event) error {
	if time.Since(s.events[e]) < eventPause {
		return nil
	}
	self, isKnown := s.Self.get(struct{}{})
	if !isKnown {
		return errors.New("the host is no chassis yet")
	}
	table := sb.ControllerEventTable
	info := table.EventInfo.Is(map[string]string{"vip": e.VIP, "protocol": e.Protocol, "load_balancer": e.Balancer})
	is := func(f ovsdb.Field) ovsdb.Condition {
		return ovsdb.Condition{Column: f.Column, Function: ovsdb.Equal, Value: f.Value}
	}
	s.lastEvent++
	if !offerTo(s.writes, []ovsdb.Op{
		ovsdb.DeleteWhere(table.Name, is(table.Chassis.Is(self)), is(info)),
		ovsdb.Insert(table.Name, ovsdb.NewUUID(), table.EventType.Is(lflow.EmptyBalancer), info, table.Chassis.Is(self),
			table.SeqNum.Is(s.lastEvent)),
	}) {
		return errors.New("too many changes wait to be recorded")
	}
	s.events[e] = time.Now()
	return nil
}
