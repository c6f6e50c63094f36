package db

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"kiln/agent/appctl"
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

func (d *DB) commandsFor(database string) appctl.Commands {
	command := func(usage string, run func(context.Context, []string) (string, error)) appctl.Command {
		return appctl.Command{Usage: usage, Run: func(ctx context.Context, args []string) (string, error) {
			if len(args) > 0 && args[0] != database {
				return "", fmt.Errorf("this socket is for %s, not %q", database, args[0])
			}
			return run(ctx, args)
		}}
	}
	return appctl.Commands{
		"version": appctl.Says(func() string { return "kiln " + d.config.Version }),
		"cluster/status": command("DB", func(ctx context.Context, _ []string) (string, error) {
			return stockStatus(database, d.Member.Survey(ctx)), nil
		}),
		"cluster/kick": command("DB SERVER", func(ctx context.Context, args []string) (string, error) {
			return "started removal\n", d.Member.Remove(ctx, memberNamed(d.Member.Survey(ctx), args[1]))
		}),
		"ovsdb-server/compact": command("[DB]", func(ctx context.Context, _ []string) (string, error) { return "", d.Member.Compact(ctx) }),
		// A member whose storage fails does not go on running.
		"ovsdb-server/get-db-storage-status": command("DB", func(context.Context, []string) (string, error) { return "status: ok\n", nil }),
		"ovsdb-server/list-dbs":              appctl.Says(func() string { return database + "\n_Server" }),
		"ovsdb-server/sync-status":           appctl.Says(func() string { return "state: active" }),
		"cluster/cid": command("DB", func(ctx context.Context, _ []string) (string, error) {
			return d.Member.Survey(ctx).ClusterID.String() + "\n", nil
		}),
		"cluster/sid": command("DB", func(ctx context.Context, _ []string) (string, error) {
			return stockID(raft.MemberState{Name: d.Member.Survey(ctx).Self}).String() + "\n", nil
		}),
	}.WithCommon(d.config.Level)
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
	self := raft.MemberState{Name: survey.Self, Role: "follower"}
	membership := "joining cluster"
	leader := "unknown"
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
		raft.ElectionTimeout.Milliseconds(), self.First, self.Last+1, self.Last-min(self.Committed, self.Last), self.Last-min(self.Applied,
			self.Last), connections, servers)
}
