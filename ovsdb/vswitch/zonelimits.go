package vswitch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/ovn-org/libovsdb/ovsdb"

	"kiln/ovsdb/jsonrpc"
)

// Conntrack is the connection tracker of one type of datapath. It goes by ovs-vswitchd's
// control socket, since the database has no limits before Open vSwitch 3.3, and never has counts.
type Conntrack struct {
	db           *DB
	datapathType string
}

// Conntrack returns that of the Kernel or the Userspace datapath.
func (db *DB) Conntrack(datapathType string) Conntrack {
	return Conntrack{db: db, datapathType: datapathType}
}

// ZoneUse is a zone's limit and its number of connections.
type ZoneUse struct{ Limit, Count uint32 }

// Size returns how many connections the userspace datapath can hold.
func (c Conntrack) Size(ctx context.Context) (uint32, error) {
	return c.number(ctx, "dpctl/ct-get-maxconns")
}

// Count returns how many connections the userspace datapath holds, in all zones.
func (c Conntrack) Count(ctx context.Context) (uint32, error) {
	return c.number(ctx, "dpctl/ct-get-nconns")
}

func (c Conntrack) number(ctx context.Context, command string) (uint32, error) {
	answer, err := c.command(ctx, command)
	if err != nil {
		return 0, err
	}
	number, err := strconv.ParseUint(strings.TrimSpace(answer), 10, 32)
	return uint32(number), err
}

// Zones returns those that have a limit of their own, and the limit of the others.
func (c Conntrack) Zones(ctx context.Context) (zones map[uint16]ZoneUse, defaultLimit uint32, err error) {
	answer, err := c.command(ctx, "dpctl/ct-get-limits")
	zones = map[uint16]ZoneUse{}
	for line := range strings.Lines(answer) {
		var zone uint16
		var use ZoneUse
		_, mismatch := fmt.Sscanf(line, "zone=%d,limit=%d,count=%d", &zone, &use.Limit, &use.Count)
		if mismatch == nil {
			zones[zone] = use
		} else {
			_, _ = fmt.Sscanf(line, "default limit=%d", &defaultLimit)
		}
	}
	return zones, defaultLimit, err
}

// SetLimits gives zones their limits, and takes those of others away.
func (c Conntrack) SetLimits(ctx context.Context, limits map[uint16]uint32, remove []uint16) error {
	var settings, numbers []string
	for zone, limit := range limits {
		settings = append(settings, fmt.Sprintf("zone=%d,limit=%d", zone, limit))
	}
	for _, zone := range remove {
		numbers = append(numbers, strconv.Itoa(int(zone)))
	}
	var err error
	if len(settings) > 0 {
		_, err = c.command(ctx, "dpctl/ct-set-limits", settings...)
	}
	if len(numbers) > 0 && err == nil {
		_, err = c.command(ctx, "dpctl/ct-del-limits", "zone="+strings.Join(numbers, ","))
	}
	// Once the database has any limit, as ovn-controller writes them, all must be there.
	if err != nil && strings.Contains(err.Error(), "database") {
		return c.storeLimits(ctx, limits, remove)
	}
	return err
}

func (c Conntrack) storeLimits(ctx context.Context, limits map[uint16]uint32, remove []uint16) error {
	results, err := c.db.transact(ctx, ovsdb.Operation{Op: ovsdb.OperationSelect, Table: hostTable, Columns: []string{"datapaths"}})
	if err != nil {
		return err
	}
	var datapath ovsdb.UUID
	for _, row := range results[0].Rows {
		datapaths, _ := row["datapaths"].(ovsdb.OvsMap)
		datapath, _ = datapaths.GoMap[c.datapathType].(ovsdb.UUID)
	}
	if datapath.GoUUID == "" {
		return fmt.Errorf("the limits are set by a database that has no datapath %s", c.datapathType)
	}
	var txn transaction
	txn.touched = map[rowID]bool{}
	replaced, added := []any{}, map[any]any{}
	for _, zone := range remove {
		replaced = append(replaced, int(zone))
	}
	for zone, limit := range limits {
		replaced = append(replaced, int(zone))
		added[int(zone)] = txn.insert("CT_Zone", ovsdb.Row{"limit": int(limit)})
	}
	txn.mutate(rowID{table: "Datapath", uuid: datapath.GoUUID},
		ovsdb.Mutation{Column: "ct_zones", Mutator: ovsdb.MutateOperationDelete, Value: ovsdb.OvsSet{GoSet: replaced}},
		ovsdb.Mutation{Column: "ct_zones", Mutator: ovsdb.MutateOperationInsert, Value: ovsdb.OvsMap{GoMap: added}})
	_, err = c.db.transact(ctx, txn.ops...)
	return err
}

func (c Conntrack) command(ctx context.Context, name string, args ...string) (string, error) {
	const patience, largestAnswer = 30 * time.Second, 256 << 20
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stream, err := dialControl(ctx, filepath.Dir(c.db.socket))
	if err != nil {
		return "", err
	}
	conn := jsonrpc.NewConn(stream, largestAnswer)
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	params := jsonrpc.AppendString([]byte{'['}, c.datapathType+"@ovs-"+c.datapathType)
	for _, arg := range args {
		params = jsonrpc.AppendString(append(params, ','), arg)
	}
	var reply *jsonrpc.Message
	err = conn.Request([]byte("0"), name, append(params, ']'))
	if err == nil {
		reply, err = conn.Read()
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("ovs-vswitchd does not answer %s: %w", name, err)
	case reply.Error != nil:
		return "", fmt.Errorf("ovs-vswitchd refuses %s: %w", name, reply.Error)
	}
	answer, _ := jsonrpc.String(reply.Result)
	return answer, nil
}

// dialControl tries each socket, as one that was killed leaves its own behind.
func dialControl(ctx context.Context, dir string) (net.Conn, error) {
	paths, _ := filepath.Glob(filepath.Join(dir, "ovs-vswitchd*.ctl"))
	for _, path := range paths {
		stream, err := jsonrpc.DialUnix(ctx, path)
		if err == nil {
			return stream, nil
		}
	}
	return nil, errors.New("ovs-vswitchd has no control socket in " + dir)
}
