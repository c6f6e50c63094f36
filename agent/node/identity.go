package node

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"kiln/agent/derive/rows"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

// registeredKey holds, in the host's external_ids, the endpoint and the host name
// with which it last registered. By that it knows its row after a change of address.
const registeredKey = "kiln-registered"

// keptSystemID returns the chassis's name, and keeps a copy that outlives Open vSwitch's database.
func (cfg *Config) keptSystemID(h vswitch.Host) string {
	path := filepath.Join(cfg.DataDir, "system-id")
	content, _ := os.ReadFile(path)
	kept := strings.TrimSpace(string(content))
	id := cmp.Or(h.ExternalIDs["system-id"], kept, cfg.Chassis, cfg.Name)
	if id != kept {
		if err := errors.Join(os.MkdirAll(cfg.DataDir, 0o700), os.WriteFile(path, []byte(id+"\n"), 0o644)); err != nil {
			cfg.Log.Warn("the system-id is kept only by Open vSwitch", "cause", err)
		}
	}
	return id
}

// register writes the chassis's row, unless that would be to take another's.
func (n *node) register(ctx context.Context) {
	rival, isContested := n.Rival.Peek(rows.Only{})
	s, _ := n.Settings.Peek(rows.Only{})
	// A host that has got another system-id meets its own earlier row.
	isRenamed := isContested && s.Registered == s.Registration(s.EncapIP.String()) && !n.hasOwnRow()
	n.hasRival.Store(isContested && !isRenamed)
	n.isRenamed.Store(isRenamed)
	n.contested.Store(isContested)
	if isContested {
		n.Health.Set(ChassisRegistered, false, rival)
		return
	}
	n.logFailure(ctx, n.Registration.Flush(ctx, n.south))
	if !n.hasOwnRow() {
		n.Health.Set(ChassisRegistered, false, "the Southbound has not taken its row yet")
		return
	}
	n.Health.Set(ChassisRegistered, true, "")
	if now := s.Registration(s.EncapIP.String()); now != s.Registered && n.Registration.Clean() {
		n.logFailure(ctx, n.OVS.Apply(ctx, vswitch.SetHostIDs(vswitch.Keys{Set: map[string]string{registeredKey: now}})))
	}
}

func (n *node) hasOwnRow() bool {
	self, _ := n.Self.Peek(rows.Only{})
	_, exists := n.ChassisRows.Peek(self)
	return exists
}

// accompany runs the Companion, except while another host has this one's identity:
// it would take that host's Node and Pods for its own.
func (n *node) accompany(ctx context.Context, south ovsdb.Opener) {
	const soon = 10 * time.Millisecond
	// Without a Southbound, a host that has been a chassis goes on as that.
	unopposedAt := time.Now().Add(restorePause)
	pauses := &backoff.ExponentialBackOff{InitialInterval: soon, Multiplier: 2, MaxInterval: retryPause}
	for wait.Pause(ctx, pauses.NextBackOff()) {
		if n.contested.Load() && !n.isRenamed.Load() &&
			(n.hasRival.Load() || time.Now().Before(unopposedAt) || n.OVS.Host().ExternalIDs[registeredKey] == "") {
			continue
		}
		running, stop := context.WithCancel(ctx)
		var companion sync.WaitGroup
		companion.Go(func() { n.Companion(running, south) })
		for !n.hasRival.Load() && wait.Pause(ctx, dutyPoll) {
			continue
		}
		stop()
		companion.Wait()
	}
}
