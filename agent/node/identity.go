package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

// registeredKey holds, in the host's external_ids, the endpoint and the host name
// with which it last registered. By that it knows its row after a change of address.
const registeredKey = "kiln-registered"

func registration(ip string) string {
	hostname, _ := os.Hostname()
	return ip + "@" + hostname
}

// keptSystemID returns the chassis's name, and keeps a copy that outlives Open vSwitch's database.
func (cfg *Config) keptSystemID(h vswitch.Host) string {
	path := filepath.Join(cfg.DataDir, "system-id")
	content, _ := os.ReadFile(path)
	kept := strings.TrimSpace(string(content))
	id := cmp.Or(h.ExternalIDs["system-id"], kept, cfg.Name)
	if id != kept {
		if err := errors.Join(os.MkdirAll(cfg.DataDir, 0o700), os.WriteFile(path, []byte(id+"\n"), 0o644)); err != nil {
			cfg.Log.Warn("the system-id is kept only by Open vSwitch", "cause", err)
		}
	}
	return id
}

// declareRivals finds another host that has this one's name or endpoint. The one that
// is registered stays so, and the newcomer waits: so the two never take turns.
func (n *rules) declareRivals() {
	encaps := rows.Read(n.sb, sb.EncapTable.Table)
	byChassis := derive.NewIndex(encaps, func(_ ovsdb.UUID, e sb.Encap) (string, bool) { return e.ChassisName(), e.ChassisName() == n.name })
	byIP := derive.NewIndex(encaps, func(_ ovsdb.UUID, e sb.Encap) (string, bool) { return e.IP(), true })
	n.rival = derive.Map(n.settings.Table, "rival", func(r *derive.Run, _ rows.Only, s settings) (string, bool) {
		var ips []string
		for _, e := range byChassis.All(r, n.name) {
			ips = append(ips, e.IP())
		}
		own := s.encapIP.String()
		if slices.Contains(ips, own) {
			return "", false
		}
		if len(ips) > 0 && !slices.ContainsFunc(ips, func(ip string) bool { return registration(ip) == s.registered }) {
			return fmt.Sprintf("the host at %s has the same system-id, %q: give one of the two another, or if that host is gone run `kiln chassis delete %[2]s`", ips[0], n.name), true
		}
		_, other, isTaken := byIP.First(r, own)
		return fmt.Sprintf("the chassis %q has the same tunnel address, %s: give one of the two another encap-ip, or if that host is gone run `kiln chassis delete %[1]s`",
			other.ChassisName(), own), isTaken
	})
}

// register writes the chassis's row, unless that would be to take another's.
func (n *node) register(ctx context.Context) {
	rival, isContested := n.rival.Peek(rows.Only{})
	s, _ := n.settings.Peek(rows.Only{})
	// A host that has got another system-id meets its own earlier row.
	isRenamed := isContested && s.registered == registration(s.encapIP.String()) && !n.hasOwnRow()
	n.hasRival.Store(isContested && !isRenamed)
	n.isRenamed.Store(isRenamed)
	if n.contested.Store(isContested); isContested {
		n.Health.Set(ChassisRegistered, false, rival)
		return
	}
	n.logFailure(ctx, n.registration.Flush(ctx, n.south))
	if !n.hasOwnRow() {
		n.Health.Set(ChassisRegistered, false, "the Southbound has not taken its row yet")
		return
	}
	n.Health.Set(ChassisRegistered, true, "")
	if now := registration(s.encapIP.String()); now != s.registered && n.registration.Clean() {
		n.logFailure(ctx, n.OVS.Apply(ctx, vswitch.SetHostIDs(vswitch.Keys{Set: map[string]string{registeredKey: now}})))
	}
}

func (n *node) hasOwnRow() bool {
	self, _ := n.self.Peek(rows.Only{})
	_, exists := n.chassisRows.Peek(self)
	return exists
}

// accompany runs the Companion, except while another host has this one's identity:
// it would take that host's Node and Pods for its own.
func (n *node) accompany(ctx context.Context, south ovsdb.Opener) {
	const soon = 10 * time.Millisecond
	// Without a Southbound, a host that has been a chassis goes on as that.
	unopposedAt := time.Now().Add(restorePause)
	for pause := soon; wait.Pause(ctx, pause); pause = min(2*pause, retryPause) {
		if n.contested.Load() && !n.isRenamed.Load() && (n.hasRival.Load() || time.Now().Before(unopposedAt) || n.OVS.Host().ExternalIDs[registeredKey] == "") {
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
