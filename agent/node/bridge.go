package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"kiln/agent/derive/rows"
	"kiln/agent/node/flows"
	"kiln/agent/objects"
	"kiln/datapath/host"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/vswitch"
)

// bridge is the node's OpenFlow connection, and what it wants the bridge to hold.
type bridge struct {
	socket  string
	wake    chan<- struct{}
	tables  *of.Tables
	conn    *of.Conn
	watcher sync.WaitGroup
	// filled means that tables has once been complete; before that, syncing would
	// empty the bridge. vouched means that the Southbound has been told so.
	filled, vouched bool
	// blank means that the bridge had no flows when the connection was made, and
	// has had none from a current Southbound since.
	blank bool
}

func (b *bridge) close() {
	if b.conn != nil {
		b.conn.Close()
		b.watcher.Wait()
		b.conn = nil
	}
}

func (b *bridge) sync() error { return b.syncUnless(func(of.FlowKey, error) bool { return false }) }

func (b *bridge) syncUnless(veto of.Veto) error {
	if !b.filled {
		return nil
	}
	err := b.tables.SyncUnless(b.conn, veto)
	if err != nil && !errors.Is(err, of.ErrVetoed) {
		b.close()
	}
	return err
}

// unlessVouched lets a passing state count against readiness only at start.
func (b *bridge) unlessVouched(err error) error {
	if b.vouched {
		return nil
	}
	return err
}

func (b *bridge) audit() (intact bool) {
	if b.conn == nil || !b.filled || b.tables.Sync(b.conn) != nil {
		return true
	}
	intact, err := b.tables.Audit(b.conn)
	return intact || err != nil
}

func (n *node) connectBridge(ctx context.Context) error {
	b := &n.bridge
	if b.conn != nil && b.conn.Err() != nil {
		// Connecting again may take as long as it took to find this out.
		n.Health.SetErr(BridgeConnected, b.conn.Err())
		b.close()
	}
	if b.conn == nil {
		n.limiter.connected("")
	}
	if err := n.ensureBridge(ctx); err != nil || b.conn != nil {
		return err
	}
	stream, err := jsonrpc.DialUnix(ctx, b.socket)
	if err != nil {
		return fmt.Errorf("ovs-vswitchd does not serve %s: %w", n.Bridge, err)
	}
	conn, err := of.Open(ctx, stream, nil)
	if err != nil {
		return err
	}
	option, err := conn.MapTunnelOption(optionClass, optionType)
	if err == nil {
		b.blank, err = b.tables.IsBlank(conn)
	}
	if err != nil {
		conn.Close()
		return err
	}
	n.TunnelField.Set(rows.Only{}, option)
	b.conn = conn
	datapathType := n.datapathType()
	n.limiter.connected(datapathType)
	n.Userspace.Delete(rows.Only{})
	if datapathType == vswitch.Userspace {
		n.Userspace.Set(rows.Only{}, struct{}{})
	}
	// What was refused may suit this ovs-vswitchd.
	n.offerAt = time.Time{}
	b.watcher.Go(func() {
		<-conn.Done()
		ovsdb.Wake(b.wake)
	})
	return nil
}

func (n *node) datapathType() string {
	return cmp.Or(n.OVS.Bridges()[n.Identity.Bridge].DatapathType, vswitch.Kernel)
}

func (n *node) ensureBridge(ctx context.Context) error {
	name := n.Bridge
	present, exists := n.ovs.Bridges[name]
	kind := n.ovs.Host.ExternalIDs["ovn-bridge-datapath-type"]
	isInOrder := present.IsSecure && (kind == "" || kind == present.DatapathType)
	switch {
	case n.ovs.Err != nil || isInOrder && n.bridge.conn != nil:
		return nil
	case exists || kind != "":
	case len(n.ovs.Host.DatapathTypes) == 0:
		return errors.New("ovs-vswitchd has not started")
	case !slices.Contains(n.ovs.Host.DatapathTypes, vswitch.Kernel) || !host.HasKernelDatapath():
		kind = vswitch.Userspace
		n.Log.Info("the kernel has no Open vSwitch datapath, so the bridge is made on the userspace one", "bridge", name)
	}
	return n.OVS.Apply(ctx, vswitch.EnsureSecureBridge(name, kind))
}

func (n *node) changePorts(ctx context.Context) error {
	if n.StrayPorts.Len()+n.MissingPorts.Len() == 0 {
		return nil
	}
	var edits []vswitch.Edit
	for name := range n.StrayPorts.All() {
		edits = append(edits, vswitch.RemovePort(name))
	}
	for _, port := range n.MissingPorts.All() {
		edits = append(edits, vswitch.EnsurePort(port))
	}
	return n.OVS.Apply(ctx, edits...)
}

// nbCfgKey shows on the bridge how far its flows have come, for health checks.
const nbCfgKey = "ovn-nb-cfg"

// markInterfaces makes one transaction of all, as each has ovs-vswitchd look
// over its whole configuration.
func (n *node) markInterfaces(ctx context.Context) error {
	global, _ := n.Global.Peek(rows.Only{})
	accepted, _ := n.BridgeIDs.Peek(acceptedKey)
	recorded, _ := n.BridgeIDs.Peek(nbCfgKey)
	installed := strconv.FormatInt(global.NBCfg(), 10)
	isRecorded := cmp.Or(recorded, "0") == installed
	if accepted == global.UUID().String() && isRecorded && n.Misreported.Len()+n.Misrecorded.Len() == 0 {
		return nil
	}
	keys := vswitch.Keys{Set: map[string]string{acceptedKey: global.UUID().String()}}
	if !isRecorded {
		keys.Set[nbCfgKey] = installed
		keys.Set[nbCfgKey+"-ts"] = strconv.FormatInt(time.Now().UnixMilli(), 10)
	}
	for key, value := range n.Misrecorded.All() {
		if value == "" {
			keys.Remove = append(keys.Remove, key)
		} else {
			keys.Set[key] = value
		}
	}
	edits := []vswitch.Edit{vswitch.SetBridgeIDs(n.Bridge, keys)}
	for name, installed := range n.Misreported.All() {
		marks := vswitch.Keys{Remove: []string{flows.InstalledKey, flows.InstalledAtKey}}
		if installed {
			marks = vswitch.Keys{
				Set: map[string]string{flows.InstalledKey: "true", flows.InstalledAtKey: strconv.FormatInt(time.Now().UnixMilli(), 10)},
			}
		}
		edits = append(edits, vswitch.SetInterfaceIDs(name, marks))
	}
	return n.OVS.Apply(ctx, edits...)
}

// wakeInterfaces lets those carry packets that have sent the RARP for which they waited.
func (n *node) wakeInterfaces(ctx context.Context) error {
	n.services.Arrived.Drain(func(name string, _ struct{}) {
		n.awakenings[name] = vswitch.SetInterfaceIDs(name, vswitch.Keys{Remove: []string{objects.AwaitsRARPKey}})
	}, nil)
	if len(n.awakenings) == 0 {
		return nil
	}
	err := n.OVS.Apply(ctx, slices.Collect(maps.Values(n.awakenings))...)
	if err == nil {
		clear(n.awakenings)
	}
	return err
}

// The Geneve option that carries the logical input and output port.
const (
	optionClass = 0x0102
	optionType  = 0x80
)
