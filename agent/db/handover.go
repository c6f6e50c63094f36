package db

import (
	"sync"

	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// handovers remembers from which chassis each port was last taken. That chassis may release the port before
// it hears of this, and an ovn-controller that is refused then does not bind the port when it comes back.
type handovers struct {
	mu   sync.Mutex
	from map[ovsdb.UUID]string
}

const mostHandovers = 1 << 14

func (h *handovers) note(c southboundCheck, change ovsdb.RowChange) {
	was, wasHeld := sb.PortBinding{Row: change.Old}.Chassis()
	is, _ := sb.PortBinding{Row: change.New}.Chassis()
	if !wasHeld || c.isSelf(was) || !c.isSelf(is) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.from == nil || len(h.from) >= mostHandovers {
		h.from = map[ovsdb.UUID]string{}
	}
	h.from[change.UUID()] = c.chassisRow(was).Name()
}

// isLateRelease reports whether a chassis lets go of a port that has been taken from it already.
func (h *handovers) isLateRelease(c southboundCheck, change ovsdb.RowChange) bool {
	h.mu.Lock()
	from := h.from[change.UUID()]
	h.mu.Unlock()
	if from != c.chassis || change.Old == nil || change.New == nil {
		return false
	}
	holder, wasHeld := sb.PortBinding{Row: change.Old}.Chassis()
	_, isHeld := sb.PortBinding{Row: change.New}.Chassis()
	return wasHeld && !isHeld && !c.isSelf(holder) && !c.mayBind(sb.PortBinding{Row: change.Old})
}
