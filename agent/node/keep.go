package node

import (
	"errors"
	json "github.com/go-json-experiment/json/v1"
	"github.com/google/renameio/v2"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"kiln/agent/derive"
	"kiln/agent/node/flows"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// keptFile holds, in the data directory, the last good versions of the logical flows that fail.
const keptFile = "kept-flows.json"

// What Open vSwitch refused is offered again after a pause that doubles.
const firstRetry, longestRetry = 5 * time.Second, 5 * time.Minute

// keptFlows is the node's memory of logical flows that fail.
type keptFlows struct {
	keptChanged bool
	offerAt     time.Time
	offerPause  time.Duration
}

// installOrFallBack sends no bundle that lacks a logical flow, unless that has no fallback left.
func (n *node) installOrFallBack(data *ovsdb.Snapshot) error {
	if n.Refused.Len() == 0 {
		n.offerPause = 0
	} else if time.Now().After(n.offerAt) {
		n.Refused.Replace(nil)
		n.Engine.Settle(time.Now())
	}
	for {
		n.keepLastGood(data)
		err := n.install()
		if err != nil && !errors.Is(err, of.ErrVetoed) {
			return err
		}
		if err == nil {
			n.saveKept()
			return nil
		}
		n.Engine.Settle(time.Now())
	}
}

// veto is told of each flow that Open vSwitch refuses, and reports whether the rules will want something else.
func (n *node) veto(key of.FlowKey, cause error) (vetoed bool) {
	for _, origin := range n.OriginsAt(key) {
		_, isLogical := n.LogicalFlows.Peek(origin)
		_, isPort := n.Plugged.Peek(origin)
		_, isKnown := n.Refused.Peek(origin)
		if !isLogical && (!isPort || isKnown) {
			continue
		}
		tried, _ := n.Failing.Peek(origin)
		before, _ := n.Refused.Peek(origin)
		n.Refused.Set(origin, flows.Refusal{Cause: "Open vSwitch refuses it: " + cause.Error(), Next: max(tried, before.Next) + 1})
		vetoed = true
	}
	if vetoed && time.Now().After(n.offerAt) {
		n.offerPause = min(max(firstRetry, 2*n.offerPause), longestRetry)
	}
	if vetoed {
		n.offerAt = time.Now().Add(n.offerPause)
	}
	return vetoed
}

// keepLastGood looks for each flow that has begun to fail in the view that was last installed.
func (n *node) keepLastGood(data *ovsdb.Snapshot) {
	var before *ovsdb.Snapshot
	var replaced map[flowOrigin][]sb.LogicalFlow
	for id := range n.Failing.All() {
		if _, isKnown := n.Kept.Peek(id); isKnown {
			continue
		}
		if replaced == nil {
			before = n.lastInstalled()
			replaced = replacedFlows(before, data)
		}
		flow, _ := n.LogicalFlows.Peek(id)
		n.Kept.Set(id, n.lastGoodOf(flow, before, data, replaced[originOf(flow.LogicalFlow)]))
	}
	if replaced != nil {
		n.keptChanged = true
		n.Engine.Settle(time.Now())
	}
}

func (n *node) lastInstalled() *ovsdb.Snapshot {
	if n.lastGood != nil {
		return n.lastGood
	}
	saved, err := n.lastView.Load()
	if err != nil {
		n.Log.Warn("the last view of the Southbound is of no use", "cause", err)
	}
	return saved
}

// A flowOrigin is what a logical flow has in common with the one that an edit makes of it.
type flowOrigin struct {
	datapath, group ovsdb.UUID
	pipeline, hint  string
	table           int64
}

func originOf(flow sb.LogicalFlow) flowOrigin {
	o := flowOrigin{pipeline: flow.Pipeline(), table: flow.TableID(), hint: flow.ExternalIDs().Get("stage-hint")}
	o.datapath, _ = flow.LogicalDatapath()
	o.group, _ = flow.LogicalDPGroup()
	return o
}

func replacedFlows(before, now *ovsdb.Snapshot) map[flowOrigin][]sb.LogicalFlow {
	replaced := map[flowOrigin][]sb.LogicalFlow{}
	if before == nil {
		return replaced
	}
	for flow := range sb.LogicalFlowTable.All(before) {
		if now.Row(sb.LogicalFlowTable.Name, flow.UUID()) == nil {
			replaced[originOf(flow)] = append(replaced[originOf(flow)], flow)
		}
	}
	return replaced
}

func (n *node) lastGoodOf(flow flows.LogicalFlow, before, now *ovsdb.Snapshot, replaced []sb.LogicalFlow) flows.FlowSource {
	if before == nil {
		return flows.FlowSource{}
	}
	earlier := sb.LogicalFlow{Row: before.Row(sb.LogicalFlowTable.Name, flow.UUID())}
	for _, isEarlier := range []func(sb.LogicalFlow) bool{
		func(other sb.LogicalFlow) bool { return other.Match() == flow.Match() },
		func(other sb.LogicalFlow) bool { return flow.Hint() != "" && other.Actions() == flow.Actions() },
		func(sb.LogicalFlow) bool { return flow.Hint() != "" && len(replaced) == 1 },
	} {
		if at := slices.IndexFunc(replaced, isEarlier); at >= 0 && earlier.Row == nil {
			earlier = replaced[at]
		}
	}
	if earlier.Row == nil {
		return flows.FlowSource{}
	}
	if inherited, hasFailed := n.Kept.Peek(earlier.UUID()); hasFailed {
		return inherited
	}
	source := withSets(n.WithValues(flows.LogicalFlow{LogicalFlow: earlier}.Source(), before), before)
	if reflect.DeepEqual(source, withSets(n.WithValues(flow.Source(), now), now)) {
		return flows.FlowSource{}
	}
	return source
}

func withSets(source flows.FlowSource, data *ovsdb.Snapshot) flows.FlowSource {
	match, err := lflow.ParseMatch(source.Match)
	if err != nil {
		return source
	}
	named := map[lflow.SetName]bool{}
	for _, name := range lflow.Sets(match) {
		named[name] = true
	}
	source.AddressSets = map[string][]string{}
	for set := range sb.AddressSetTable.All(data) {
		if named[lflow.SetName{Name: set.Name()}] {
			source.AddressSets[set.Name()] = set.Addresses().Slice()
		}
	}
	return source
}

func (n *node) loadKept() {
	var saved map[string]flows.FlowSource
	text, err := os.ReadFile(filepath.Join(n.DataDir, keptFile))
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		n.Log.Warn("the last good flows cannot be read, so those that fail are closed", "cause", err)
	}
	for key, source := range saved {
		id, err := ovsdb.ParseUUID(key)
		if err == nil {
			n.Kept.Set(id, source)
		}
	}
	n.Kept.Watch(func(derive.Change[ovsdb.UUID, flows.FlowSource]) { n.keptChanged = true })
}

// saveKept forgets the flows that fail no more. It comes before the view is saved, which has the faulty versions.
func (n *node) saveKept() {
	saved := map[string]flows.FlowSource{}
	for id, source := range n.Kept.All() {
		if _, fails := n.Failing.Peek(id); fails {
			saved[id.String()] = source
		} else {
			n.Kept.Delete(id)
			n.keptChanged = true
		}
	}
	if !n.keptChanged {
		return
	}
	n.keptChanged = false
	err := writeKept(filepath.Join(n.DataDir, keptFile), saved)
	if err != nil {
		n.Log.Warn("the last good flows cannot be saved, so after a restart those that fail are closed", "cause", err)
	}
}

func writeKept(path string, saved map[string]flows.FlowSource) error {
	if len(saved) == 0 {
		return os.RemoveAll(path)
	}
	text, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, text, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
