package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kiln/agent/node/packetin"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// SetPaused has the node hold its flows as they are, or go on.
func (i *Inspector) SetPaused(paused bool) {
	i.paused.Store(paused)
	ovsdb.Wake(i.wake)
}

// IsPaused reports what SetPaused was last given.
func (i *Inspector) IsPaused() bool { return i.paused.Load() }

// Recompute has the node begin afresh. It changes only the flows that then differ.
func (i *Inspector) Recompute(ctx context.Context) error {
	_, err := inspect(ctx, i, func(n *node) struct{} {
		n.mustRestart = true
		return struct{}{}
	})
	return err
}

func (i *Inspector) list(ctx context.Context, lines func(*node) []string) ([]string, error) {
	list, err := inspect(ctx, i, lines)
	slices.Sort(list)
	return list, err
}

// Zones lists the conntrack zones, as ovn-controller does.
func (i *Inspector) Zones(ctx context.Context) ([]string, error) {
	return i.list(ctx, func(n *node) (lines []string) {
		for user, grant := range n.Zones.All() {
			lines = append(lines, fmt.Sprint(user, " ", grant.ID))
		}
		return lines
	})
}

// Groups lists those of the bridge, each before its number.
func (i *Inspector) Groups(ctx context.Context) ([]string, error) {
	return i.list(ctx, func(n *node) (lines []string) {
		for id, group := range n.Groups.All() {
			lines = append(lines, fmt.Sprintf("%s: %d", group.Format(), id))
		}
		return lines
	})
}

// Meters does the same for its meters.
func (i *Inspector) Meters(ctx context.Context) ([]string, error) {
	return i.list(ctx, func(n *node) (lines []string) {
		for name, id := range n.MeterNames() {
			lines = append(lines, fmt.Sprintf("%s: %d", name, id))
		}
		return lines
	})
}

// Inject sends the packet that a match describes, as if its inport had.
func (i *Inspector) Inject(ctx context.Context, microflow string) error {
	port, fields, err := lflow.ParseMicroflow(microflow)
	if err != nil {
		return err
	}
	packet, err := packetin.Compose(fields)
	if err != nil {
		return err
	}
	err, failure := inspect(ctx, i, func(n *node) error {
		ofport, isHere := n.OFPortOf(port)
		if !isHere || n.bridge.conn == nil {
			return fmt.Errorf("the port %q is not plugged in on this host", port)
		}
		return n.bridge.conn.Send(packet, of.Actions(nil).Set(of.InPort, of.Number(ofport)).Resubmit(lflow.TableFromPhysical))
	})
	return cmp.Or(failure, err)
}
