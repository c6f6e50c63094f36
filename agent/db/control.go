package db

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/raft"
)

// A control is a socket that answers ovs-appctl as one database's ovsdb-server would.
type control struct {
	listener net.Listener
	database string
}

func (d *DB) listenForControl(socket, database string) error {
	listener, err := jsonrpc.Endpoint{Path: filepath.Join(d.config.RunDir, socket)}.Listen()
	if err == nil {
		d.controls = append(d.controls, control{listener, database})
	}
	return err
}

func (d *DB) serveControl(ctx context.Context, c control) {
	const maxCommand = 64 << 10
	var clients sync.WaitGroup
	defer clients.Wait()
	defer context.AfterFunc(ctx, func() { c.listener.Close() })()
	for ctx.Err() == nil {
		stream, err := c.listener.Accept()
		if err != nil {
			wait.For(ctx, nil, time.Now().Add(time.Second))
			continue
		}
		clients.Go(func() {
			conn := jsonrpc.NewConn(stream, maxCommand)
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			for m, err := conn.Read(); err == nil && m.ID != nil; m, err = conn.Read() {
				if out, err := d.command(ctx, c.database, m); err != nil {
					_ = conn.Refuse(m.ID, &jsonrpc.Error{Name: err.Error() + "\n"})
				} else {
					_ = conn.Reply(m.ID, jsonrpc.AppendString(nil, out))
				}
			}
		})
	}
}

var commandUsage = map[string]string{
	"cluster/status": "DB", "cluster/kick": "DB SERVER", "ovsdb-server/compact": "[DB]", "ovsdb-server/get-db-storage-status": "DB", "version": "", "list-commands": "",
}

func (d *DB) command(ctx context.Context, database string, m *jsonrpc.Message) (string, error) {
	var args []string
	for _, param := range m.Params {
		text, _ := jsonrpc.String(param)
		args = append(args, text)
	}
	usage, known := commandUsage[m.Method]
	switch most := len(strings.Fields(usage)); {
	case !known:
		return "", fmt.Errorf("%q is not a valid command (use \"list-commands\" to see a list of valid commands)", m.Method)
	case len(args) > most || len(args) < most-strings.Count(usage, "["):
		return "", fmt.Errorf("usage: %s %s", m.Method, usage)
	case len(args) > 0 && args[0] != database:
		return "", fmt.Errorf("this socket is for %s, not %q", database, args[0])
	}
	switch m.Method {
	case "cluster/status":
		return stockStatus(database, d.Member.Survey(ctx)), nil
	case "cluster/kick":
		return "started removal\n", d.Member.Remove(ctx, memberNamed(d.Member.Survey(ctx), args[1]))
	case "ovsdb-server/compact":
		return "", d.Member.Compact(ctx)
	case "ovsdb-server/get-db-storage-status":
		return "status: ok\n", nil // a member whose storage fails does not go on running
	case "version":
		return "kiln " + d.config.Version + "\n", nil
	}
	out := "The available commands are:\n"
	for _, name := range slices.Sorted(maps.Keys(commandUsage)) {
		out += fmt.Sprintf("  %-23s %s\n", name, commandUsage[name])
	}
	return out, nil
}

// memberNamed takes a server as stock names it: by address, or by the start of its id.
func memberNamed(survey raft.Survey, text string) string {
	const shortID = 4
	for _, m := range survey.Members {
		if text == "tcp:"+m.Address || len(text) >= shortID && strings.HasPrefix(stockID(m).String(), text) {
			return m.Name
		}
	}
	return cmp.Or(text, "?")
}

// stockID follows from the name, so that a member which is down has one too.
func stockID(m raft.MemberState) ovsdb.UUID { return ovsdb.DeriveUUID([]byte(m.Name)) }

// stockStatus has the layout of ovsdb-server's cluster/status, which scripts parse.
func stockStatus(database string, survey raft.Survey) string {
	short := func(m raft.MemberState) string { return stockID(m).String()[:4] }
	self, membership, leader := raft.MemberState{Name: survey.Self, Role: "follower"}, "joining cluster", "unknown"
	var connections, servers string
	for _, m := range survey.Members {
		servers += fmt.Sprintf("    %s (%[1]s at tcp:%s)", short(m), m.Address)
		if m.Name == survey.Leader {
			leader = short(m)
		}
		if m.Name == survey.Self {
			self, servers, membership = m, servers+" (self)", "cluster member"
		} else if m.Connected {
			connections += fmt.Sprintf(" ->%s <-%[1]s", short(m))
		}
		if survey.Leader == survey.Self {
			servers += fmt.Sprintf(" next_index=%d match_index=%d", m.Last+1, m.Last)
		}
		servers += "\n"
	}
	if survey.Leader == survey.Self {
		leader = "self"
	}
	if self.Voter && !self.Connected {
		membership = "disconnected from the cluster (election timeout)"
	}
	return fmt.Sprintf(`%s
Name: %s
Cluster ID: %.4s (%[3]s)
Server ID: %[1]s (%[4]v)
Address: tcp:%s
Status: %s
Role: %s
Term: %d
Leader: %s
Vote: %[9]s

Election timer: %[10]d
Log: [%d, %d]
Entries not yet committed: %d
Entries not yet applied: %d
Connections:%s
Disconnections: 0
Servers:
%s`, short(self), database, survey.ClusterID.String(), stockID(self), self.Address, membership, self.Role, self.Term, leader,
		raft.ElectionTimeout.Milliseconds(), self.First, self.Last+1, self.Last-min(self.Committed, self.Last), self.Last-min(self.Applied, self.Last), connections, servers)
}
