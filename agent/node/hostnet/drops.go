package hostnet

import (
	"sync"
	"sync/atomic"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/health"
	"kiln/agent/node/recorder"
	"kiln/datapath/nft"
)

const (
	// logGroup is "kl". A group has one listener in a network namespace.
	logGroup = 0x6b6c
	// In packets a second. A source beyond its rate takes nothing of a Service's, and no Service anything of another's.
	sourceLogRate, serviceLogRate = 100, 400
	loudChain, missedChain        = "drop_loud", "drop_unrecorded"
)

var droppedSources = nft.Set{Name: "dropped_sources", By: nft.Source, Seconds: 5}

func (n *rules) declareDropLog() {
	n.logsDrops = derive.NewInput[rows.Only, struct{}](n.engine, "log of drops")
	derive.Each(n.logsDrops.Table, "chains for records", func(r *derive.Run, _ rows.Only, _ struct{}) {
		var loud []nft.Rule
		for _, sources := range droppedSources.Both() {
			n.wantedItems.Emit(r, nft.Item{Set: sources}, nft.Content{})
			loud = append(loud, nft.Rule{nft.SourceExceeds(sources, sourceLogRate), nft.Goto(missedChain)})
		}
		n.addChain(r, loudChain, nft.Hook{}, loud...)
		n.addChain(r, missedChain, nft.Hook{}, nft.Rule{nft.Count, nft.Drop})
	})
}

// drop returns rules that drop every packet, and have it recorded as far as the kernel can.
func (f frontend) drop(why recorder.HostReason) []nft.Rule {
	if !f.logsDrops.Has(f.run, rows.Only{}) {
		return []nft.Rule{{nft.Drop}}
	}
	return []nft.Rule{
		{nft.Jump(loudChain)},
		{nft.AtMost(serviceLogRate), nft.Log(logGroup, why.Label(f.Service)), nft.Drop},
		{nft.Goto(missedChain)},
	}
}

// A dropLog passes what those rules drop to the recorder.
type dropLog struct {
	recorder *recorder.Recorder
	standing *health.Standing
	// logger is nil until the kernel has given one.
	logger  *nft.Logger
	openAt  time.Time
	reader  sync.WaitGroup
	stopped atomic.Pointer[error]
	// hasCopies is set by each copy. A rule's last misses come after its last copy, so hadCopies lasts for one more audit.
	hasCopies atomic.Bool
	hadCopies bool
	// missed is what the counter had after so many rewrites of the table.
	missed   uint64
	rewrites int
}

func (n *network) followDropLog() {
	if n.drops.keepOpen() {
		n.logsDrops.Set(rows.Only{}, struct{}{})
	} else {
		n.logsDrops.Delete(rows.Only{})
	}
}

// keepOpen reports whether the rules may log.
func (d *dropLog) keepOpen() bool {
	const pause = time.Minute
	stopped := d.stopped.Swap(nil)
	if stopped != nil {
		d.close()
		d.complain(*stopped)
	}
	if d.logger != nil || !d.recorder.IsOn() || time.Now().Before(d.openAt) {
		return d.logger != nil
	}
	d.openAt = time.Now().Add(pause)
	logger, err := nft.OpenLogger(logGroup)
	if err != nil {
		d.complain(err)
		return false
	}
	d.logger = logger
	d.standing.Replace()
	d.reader.Go(func() { d.read(logger) })
	return true
}

func (d *dropLog) complain(cause error) {
	const lack = "drops by loadBalancerSourceRanges and by externalTrafficPolicy: Local are not recorded on this host: "
	d.standing.Replace(health.Problem{Subject: "observe", Message: lack + cause.Error(), Severity: health.Notice})
}

func (d *dropLog) read(logger *nft.Logger) {
	for {
		copies, err := logger.Receive()
		if err != nil {
			d.stopped.Store(&err)
			return
		}
		d.hasCopies.Store(true)
		for _, c := range copies {
			d.recorder.MissHostDrops(uint64(c.Lost))
			d.recorder.TakeHostDrop(c.Text, c.Packet)
		}
	}
}

// countMissed comes right after a Sync. The counter starts again whenever the table is written anew.
func (d *dropLog) countMissed(table *nft.Table) {
	hasCopies := d.hasCopies.Swap(false)
	if !hasCopies && !d.hadCopies {
		return
	}
	missed, err := table.Counted(missedChain)
	d.hadCopies = hasCopies || err != nil && d.logger != nil
	if err != nil {
		return
	}
	if missed < d.missed || table.Rewrites() != d.rewrites {
		d.missed, d.rewrites = 0, table.Rewrites()
	}
	d.recorder.MissHostDrops(missed - d.missed)
	d.missed = missed
}

func (d *dropLog) close() {
	if d.logger != nil {
		d.logger.Close()
	}
	d.reader.Wait()
	d.logger = nil
	d.standing.Replace()
}
