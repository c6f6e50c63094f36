package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"kiln/agent/derive/rows"
	"kiln/agent/health"
	"kiln/agent/restored"
	"kiln/ovsdb"
)

func (n *node) keepLastView(ctx context.Context) {
	standing := n.Health.NewStanding()
	n.lastView.Run(ctx, func(err error) {
		if err == nil {
			standing.Replace()
		} else {
			standing.Replace(health.Problem{
				Subject: "the last view of the Southbound", Message: "it cannot be saved: " + err.Error(), Severity: health.Notice,
			})
		}
	})
}

var (
	errLoading     = errors.New("the Southbound rows are still loading")
	errUnreachable = errors.New("the flows are held as they are while the Southbound is out of reach")
	errRestoring   = errors.New("the flows are held as they are until the controller and northd have brought a restored backup " +
		"up to date; " +
		"if there is to be no controller, run `ovn-nbctl remove NB_Global . options " + restored.Option + "`")
)

func (n *node) whileCutOff() error {
	if n.bridge.blank {
		return errors.New("the flows are restored from the last view of the Southbound, without gateways and floating addresses, " +
			"until it is back")
	}
	return errUnreachable
}

// compute settles the rules on rows that are all that they ask for, if the
// connection has those already.
func (n *node) compute() ovsdb.View {
	n.takeFindings()
	for {
		view := n.chooseView()
		n.South.Pull(view.Data)
		n.Engine.Settle(time.Now())
		if !n.whereChanged {
			return view
		}
		n.whereChanged = false
		n.south.SetWhere(n.Where())
	}
}

// chooseView falls back on the view that was last installed, which still serves
// when BFD finds a gateway dead. Only a blank bridge gets the one from the disk.
func (n *node) chooseView() ovsdb.View {
	view := n.south.View()
	// A view that is still loading would take away most of what the rules have made, only for them to make it again.
	if view.Current && !view.Complete && n.isOnLastGood {
		view.Data = n.lastGood
		return view
	}
	n.Stale.Delete(rows.Only{})
	n.isOnLastGood = false
	if view.Current {
		return view
	}
	if n.bridge.blank {
		n.Stale.Set(rows.Only{}, struct{}{})
	}
	if n.bridge.blank && n.lastGood == nil && !n.restoreAt.IsZero() && time.Now().After(n.restoreAt) {
		var err error
		if n.lastGood, err = n.lastView.Load(); err != nil {
			n.Log.Warn("the last view of the Southbound is of no use", "cause", err)
		}
		n.restoreAt = time.Time{}
	}
	n.isOnLastGood = n.lastGood != nil
	view.Data, view.Complete = n.lastGood, n.isOnLastGood
	return view
}

// reasonToHold keeps traffic flowing while the Southbound cannot be trusted: one
// that was lost and made anew says at first that nothing exists.
func (n *node) reasonToHold(view ovsdb.View) error {
	global, exists := n.Global.Peek(rows.Only{})
	accepted, _ := n.BridgeIDs.Peek(acceptedKey)
	switch {
	case n.Inspector.IsPaused():
		return errors.New("the flows are held as they are until `ovn-appctl -t ovn-controller debug/resume`")
	case n.ovs.Err != nil:
		return errors.New("the flows are held as they are while Open vSwitch's database is out of reach")
	case !view.Current && !view.Complete:
		return errUnreachable
	case n.Rival.Len() > 0:
		return errors.New("the flows are held as they are until the chassis is registered")
	case !exists:
		return errors.New("the flows are held as they are until northd has written SB_Global")
	case global.Options().Get(restored.Option) != "":
		return errRestoring
	case view.Complete && accepted != "" && accepted != global.UUID().String() && n.Orphans.Len() > 0:
		return fmt.Errorf("the flows are held as they are: the Southbound is a new one, and lacks the ports of %d interfaces; "+
			"to go on without them, run `kiln chassis accept` here", n.Orphans.Len())
	}
	return nil
}
