// Package encryption passes the TunnelEncryption on to the hosts, and reports how far those have come.
package encryption

import (
	"slices"
	"strconv"

	"kiln/agent/chassis"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/wireguard"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

type (
	spec   = objects.TunnelEncryptionSpec
	report = status.Report[spec, objects.TunnelEncryptionResult]
)

// A state is what a Node has announced, without its key.
type state struct {
	stage         wireguard.Stage
	keyGeneration int
	isUnable      bool
}

// Declare never takes the options away. Without the object, a host that joins still learns what the others do.
func Declare(f *feed.Feed, here site.Site, sink *rows.Sink, global *derive.Table[rows.Only, nb.NBGlobal],
	nodes *derive.Table[string, *objects.Node], statuses *status.Writer,
) {
	kind := status.Read[spec, objects.TunnelEncryptionResult](f, objects.KindTunnelEncryption)
	table := nb.NBGlobalTable
	options := rows.OwnKeys(sink, table.Table, table.Options, func(*ovsdb.Snapshot, nb.NBGlobal, string) bool { return false })
	derive.Each(kind.Specs, "encryption", func(r *derive.Run, _ objects.Key, a status.Accepted[spec]) {
		row, exists := global.Get(r, rows.Only{})
		if exists {
			options.Set(r, row.UUID(), chassis.EncryptionOption, strconv.FormatBool(a.Spec.IsEnabled()))
			options.Set(r, row.UUID(), chassis.KeyGenerationOption, strconv.Itoa(a.Spec.KeyGeneration))
		}
	})
	states := derive.Map(nodes, "Node's encryption", func(_ *derive.Run, _ string, n *objects.Node) (state, bool) {
		a := n.Encryption()
		return state{stage: a.Stage, keyGeneration: a.KeyGeneration, isUnable: a.IsUnable}, n.Annotations[objects.AnnotationChassis] != ""
	})
	all := derive.NewIndex(states, func(string, state) (rows.Only, bool) { return rows.Only{}, true })
	encrypting := derive.NewIndex(states, func(_ string, s state) (rows.Only, bool) { return rows.Only{}, s.stage == wireguard.On })
	// A new zone has a Northbound of its own, which no object has ever set.
	derive.Each(global, "encryption of a new zone", func(r *derive.Run, _ rows.Only, row nb.NBGlobal) {
		isUntold := here.IsSplit() && row.Options().Get(chassis.EncryptionOption) == "" && !kind.Specs.Has(r, objects.Encryption)
		if isUntold && encrypting.Count(r, rows.Only{}) > 0 {
			options.Set(r, row.UUID(), chassis.EncryptionOption, "true")
		}
	})
	kind.DeclareStatus(statuses, func(r *derive.Run, p *report) {
		if p.InForce != nil {
			fill(r, p, all)
		}
	})
}

func fill(r *derive.Run, p *report, all *derive.Index[rows.Only, string, state]) {
	wanted, verb := state{}, "stopped encrypting"
	if p.InForce.IsEnabled() {
		wanted, verb = state{stage: wireguard.On, keyGeneration: p.InForce.KeyGeneration}, "come to encrypt with a current key"
	}
	var unable, behind []string
	for name, s := range all.All(r, rows.Only{}) {
		p.Result.Nodes++
		if s.stage == wireguard.On {
			p.Result.Encrypting++
		}
		if s.isUnable && p.InForce.IsEnabled() {
			unable = append(unable, name)
		} else if s != wanted {
			behind = append(behind, name)
		}
	}
	slices.Sort(unable)
	slices.Sort(behind)
	switch {
	case len(unable) > 0:
		p.State = status.Refuse(objects.ReasonCannotEncrypt, "these Nodes cannot encrypt, and have no tunnels: %s", chassis.Some(unable))
	case len(behind) > 0:
		p.State = status.Refuse(objects.ReasonNodeNotReady, "these Nodes have not %s: %s", verb, chassis.Some(behind))
	}
}
