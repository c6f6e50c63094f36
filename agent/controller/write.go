package controller

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"time"

	"github.com/cenkalti/backoff/v5"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/restored"
	"kiln/agent/wait"
	"kiln/ovsdb"
)

// patchBatch keeps a backlog of patches from delaying the next round.
const patchBatch = 128

// A patcher sets aside the objects that the store refuses to change.
type patcher struct {
	reporter derive.Reporter
	failures map[objects.Key]*failure
	// awaitedPatches has the Pods and Nodes with a patch, and otherPatches the other objects.
	awaitedPatches, otherPatches *derive.Input[objects.Key, struct{}]
	// nextPatch is when there is more to write, or zero.
	nextPatch time.Time
	// unseen holds the patches written to objects at which a rule panics. The engine may
	// keep such an object as it was, and would then ask for the same patch without end.
	unseen map[objects.Key]objects.Patch
}

// sortPatches is no rule, as a rule that panics at an object would lose its patch.
func (p *patcher) sortPatches(e *derive.Engine, patches *derive.Table[objects.Key, objects.Patch]) {
	p.awaitedPatches = derive.NewInput[objects.Key, struct{}](e, "awaited patch")
	p.otherPatches = derive.NewInput[objects.Key, struct{}](e, "other patch")
	patches.Watch(func(change derive.Change[objects.Key, objects.Patch]) {
		keys := p.otherPatches
		if change.Key.Kind == objects.KindPod || change.Key.Kind == objects.KindNode {
			keys = p.awaitedPatches
		}
		if change.Has {
			keys.Set(change.Key, struct{}{})
		} else {
			keys.Delete(change.Key)
		}
	})
}

type failure struct {
	pauses    backoff.ExponentialBackOff
	notBefore time.Time
	reported  string
}

func (c *controller) write(ctx context.Context, north, south rows.Writer, store objects.Store) error {
	// Every controller declares the default Vpc, so without it the store is not whole.
	if _, ok := c.objects.vpcs.Peek(objects.DefaultVpc); !ok {
		return nil
	}
	// Far chassis come first, so that no port leads to one that is not there.
	if south != nil {
		if err := c.toSB.Flush(ctx, south); err != nil {
			return err
		}
	}
	if err := c.sink.Flush(ctx, north, ovsdb.Assert(Lock)); err != nil {
		return err
	}
	global, _ := c.northGlobal.Peek(rows.Only{})
	if ops := restored.Unmark(global); len(ops) > 0 && c.sink.Clean() && !c.hasLeftovers {
		err := within(ctx, func(ctx context.Context) error { return north.Transact(ctx, append(ops, ovsdb.Assert(Lock))...) })
		if err != nil {
			return err
		}
	}
	patches := c.duePatches()
	if len(patches) == 0 {
		return nil
	}
	c.nextPatch = time.Now()
	err := within(ctx, func(ctx context.Context) error { return store.Patch(ctx, patches...) })
	if err == nil {
		c.noteUnseen(patches)
	}
	refusals, ok := errors.AsType[objects.Refusals](err)
	if !ok {
		if err != nil {
			c.nextPatch = time.Now().Add(retryPause)
		}
		return err
	}
	for key, cause := range refusals {
		c.setAside(key, cause)
	}
	return nil
}

func (c *controller) panicsAt(key objects.Key) bool {
	panics, _ := c.panics.Peek(rows.Only{})
	return len(panics) > 0 && panics[key.String()] != ""
}

func (c *controller) noteUnseen(written []objects.Patch) {
	for _, patch := range written {
		if c.panicsAt(patch.Key) {
			c.unseen[patch.Key], _ = c.patches.Peek(patch.Key)
		}
	}
}

// duePatches puts Pods first, as those wait for theirs.
func (c *controller) duePatches() []objects.Patch {
	c.nextPatch = time.Time{}
	for key, f := range c.failures {
		if _, isWanted := c.patches.Peek(key); !isWanted {
			c.report(key, f, "")
			delete(c.failures, key)
		}
	}
	maps.DeleteFunc(c.unseen, func(key objects.Key, written objects.Patch) bool {
		wanted, _ := c.patches.Peek(key)
		return !c.panicsAt(key) || !reflect.DeepEqual(wanted, written)
	})
	return c.appendDue(c.appendDue(nil, c.awaitedPatches), c.otherPatches)
}

// appendDue stops when the batch is full, so that a backlog is not walked once for each batch.
func (c *controller) appendDue(due []objects.Patch, keys *derive.Input[objects.Key, struct{}]) []objects.Patch {
	for key := range keys.All() {
		if len(due) == patchBatch {
			break
		}
		patch, _ := c.patches.Peek(key)
		patch, isSure := c.gaps.Trim(patch)
		_, isWritten := c.unseen[key]
		switch f := c.failures[key]; {
		case !isSure, isWritten:
		case f != nil && time.Now().Before(f.notBefore):
			c.nextPatch = wait.Earlier(c.nextPatch, f.notBefore)
		default:
			due = append(due, patch)
		}
	}
	return due
}

// setAside does not report the first failure, which is mostly a race with another writer.
func (p *patcher) setAside(key objects.Key, cause error) {
	const longest = 30 * time.Second
	f := p.failures[key]
	if f == nil {
		f = &failure{pauses: backoff.ExponentialBackOff{InitialInterval: retryPause, Multiplier: 2, MaxInterval: longest}}
		p.failures[key] = f
	} else {
		p.report(key, f, "the store refuses the change: "+cause.Error())
	}
	f.notBefore = time.Now().Add(f.pauses.NextBackOff())
}

func (p *patcher) report(key objects.Key, f *failure, message string) {
	if message != "" {
		p.reporter.Raise(key.String(), message)
	}
	if f.reported != "" {
		p.reporter.Clear(key.String(), f.reported)
	}
	f.reported = message
}
