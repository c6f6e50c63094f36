package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/derive/rows"
	"kiln/agent/health"
	"kiln/agent/node/flows"
	"kiln/agent/wait"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/datapath/wireguard"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

// Duty is what the settings and the labels of its Node want of the host.
type Duty struct {
	// Unknown means that the labels cannot be read now, so nothing is taken away.
	Unknown bool
	Gateway bool
	// Excluded, unless nil, is why the host is not to be a chassis.
	Excluded error
	// Node names the host's Node, if that exists.
	Node string
	// HasController means that one has run, so the host is to get a port of its own.
	HasController bool
	// Evacuate, if set, moves gateway ports to other chassis. kiln's northd needs no such help.
	Evacuate func(ctx context.Context, south *ovsdb.Snapshot, chassis string) error
}

const (
	dutyPoll = 200 * time.Millisecond
	// ownOptionKey marks, in the host's external_ids, a gateway option that is of kiln's making.
	ownOptionKey = "kiln-gateway"
)

// NoChassis begins the cause why a host that is left out is not ready.
const NoChassis = "the host is no chassis: "

// DutySubject begins the subject of the problem that says what a drain waits for.
const DutySubject = "the chassis "

// IsGateway reports whether a host has the gateway option, and IsChassis whether it has registered and not withdrawn since.
func IsGateway(h vswitch.Host) bool { return len(gatewayKeys(h, true).Set) == 0 }
func IsChassis(h vswitch.Host) bool { return h.ExternalIDs[registeredKey] != "" }

// AdoptGatewayOption returns what lets the Duty take away an option that another program has set.
func AdoptGatewayOption(h vswitch.Host) vswitch.Keys {
	if !IsGateway(h) {
		return vswitch.Keys{}
	}
	return vswitch.Keys{Set: map[string]string{ownOptionKey: "true"}}
}

var errWithdrawn = errors.New("the host is no chassis any more")

// gatewayKeys returns what gives the host the gateway option, or takes away one that kiln gave.
func gatewayKeys(h vswitch.Host, isGateway bool) vswitch.Keys {
	key := chassis.CMSOptionsKey
	if own := key + "-" + h.ExternalIDs["system-id"]; h.ExternalIDs[own] != "" {
		key = own
	}
	options := ether.SplitList(h.ExternalIDs[key])
	others := slices.DeleteFunc(slices.Clone(options), func(o string) bool { return o == chassis.GatewayOption })
	switch {
	case isGateway && len(others) == len(options):
		return vswitch.Keys{Set: map[string]string{key: strings.Join(append(others, chassis.GatewayOption), ","), ownOptionKey: "true"}}
	case isGateway || h.ExternalIDs[ownOptionKey] == "":
		return vswitch.Keys{}
	case len(others) == 0:
		return vswitch.Keys{Remove: []string{key, ownOptionKey}}
	}
	return vswitch.Keys{Set: map[string]string{key: strings.Join(others, ",")}, Remove: []string{ownOptionKey}}
}

// followDuty runs until ctx ends, or until the host may stop being a chassis.
func (n *node) followDuty(ctx context.Context) error {
	standing := n.Health.NewStanding()
	for wait.Pause(ctx, dutyPoll) {
		switch err := n.doDuty(ctx, n.Duty()); {
		case errors.Is(err, errWithdrawn):
			return err
		case err != nil:
			standing.Replace(health.Problem{Subject: DutySubject + n.Identity.Name, Message: err.Error()})
		default:
			standing.Replace()
		}
	}
	return ctx.Err()
}

// doDuty takes one step. A write that fails is made again at the next.
func (n *node) doDuty(ctx context.Context, d Duty) error {
	h, view := n.OVS.Host(), n.south.View()
	if d.Gateway && d.Excluded == nil {
		_ = n.OVS.Apply(ctx, vswitch.SetHostIDs(gatewayKeys(h, true)))
	}
	if !view.Current || !view.Complete || d.Unknown || n.contested.Load() {
		return nil
	}
	row := chassis.Named(view.Data, n.Identity.Name)
	if row.Row == nil {
		return nil
	}
	mark := func(key, value string) { _ = n.south.Transact(ctx, chassis.SetID(row.Row, key, value)) }
	if d.Node != "" && row.ExternalIDs().Get(chassis.NodeKey) != d.Node {
		mark(chassis.NodeKey, d.Node)
	}
	if d.Excluded == nil && (d.Gateway || h.ExternalIDs[ownOptionKey] == "") {
		if why := chassis.DrainOf(row); why == chassis.BySelector || why == chassis.ByRole && IsGateway(h) {
			mark(chassis.DrainedKey, "")
		}
		return nil
	}
	load := chassis.LoadOf(view.Data, row)
	workloads := slices.DeleteFunc(load.Workloads, func(name string) bool { return name == n.HostPort })
	switch {
	case d.Excluded != nil && len(workloads) > 0:
		return fmt.Errorf("%w, but it stays a chassis while it has the ports %s", d.Excluded, chassis.Some(workloads))
	case chassis.DrainOf(row) == chassis.NotDrained && d.Excluded != nil:
		mark(chassis.DrainedKey, string(chassis.BySelector))
	case chassis.DrainOf(row) == chassis.NotDrained:
		mark(chassis.DrainedKey, string(chassis.ByRole))
	case d.Evacuate != nil && chassis.HasHeirs(view.Data, row):
		return d.Evacuate(ctx, view.Data, row.Name())
	case len(load.Stranded) > 0:
		return fmt.Errorf("it stays a gateway, as no other chassis can take the ports %s", chassis.Some(load.Stranded))
	case len(load.Movable) > 0:
	case d.Excluded != nil:
		return errWithdrawn
	default:
		_ = n.OVS.Apply(ctx, vswitch.SetHostIDs(gatewayKeys(h, false)))
	}
	return nil
}

// withdraw removes what made the host a chassis. The record of that goes last, so
// that the next start finishes what is left.
func (n *node) withdraw(ctx context.Context) error {
	n.bridge.close()
	if err := n.connectBridge(ctx); err != nil {
		return err
	}
	if err := n.south.Transact(ctx, chassis.Removal(n.Identity.Name)...); err != nil {
		return err
	}
	if err := of.NewTables(n.Health, lflow.TableHairpinReply, lflow.TableAffinity).Sync(n.bridge.conn); err != nil {
		return err
	}
	edits := []vswitch.Edit{vswitch.SetHostIDs(gatewayKeys(n.OVS.Host(), false))}
	for name, i := range n.Interfaces.All() {
		if flows.IsOwn(i) || i.ExternalIDs[flows.PortNameKey] == n.HostPort {
			edits = append(edits, vswitch.RemovePort(name))
		}
	}
	if err := n.OVS.Apply(ctx, edits...); err != nil {
		return err
	}
	if n.encrypter.keeper.Announcement().Stage != wireguard.Off {
		// Its record stays, so that it encrypts from the start if it becomes a chassis again.
		n.logFailure(ctx, wireguard.Remove())
	}
	n.Log.Info("the host has stopped being a chassis")
	return n.OVS.Apply(ctx, vswitch.SetHostIDs(vswitch.Keys{Remove: []string{registeredKey}}))
}

// isDrained reports whether the chassis's row says so.
func (n *node) isDrained() bool {
	self, _ := n.Self.Peek(rows.Only{})
	row, _ := n.ChassisRows.Peek(self)
	return chassis.DrainOf(row) != chassis.NotDrained
}
