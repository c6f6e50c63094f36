package recorder

import (
	"context"
	"errors"
	"slices"
	"time"

	"kiln/agent/observe"
	"kiln/agent/wait"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
)

const (
	queueLength = 4096
	tick        = 250 * time.Millisecond
	// rulePause bounds the counts that a restart of ovs-vswitchd takes with it.
	rulePause = 30 * time.Second
	// directoryLife is how long the directory keeps its memory without a packet.
	directoryLife = 5 * time.Minute
)

// A bridge is what the recorder needs of its connection.
type bridge interface {
	Change(added map[of.FlowKey]of.Flow, removed []of.FlowKey) error
	PacketsByCookie(of.Table) (map[uint32]uint64, error)
	MeterDrops() (map[of.MeterID]uint64, error)
}

// A session lasts as long as one connection to the bridge. One goroutine has it.
type session struct {
	*Recorder
	conn  bridge
	south ovsdb.Conn
	queue chan sighting

	directory *directory
	repeats   *repeats
	// leaving are connections that no workload will receive. They wait a moment, as a router may still drop them.
	leaving    []finding
	lastDrops  memory[observe.DialID, time.Time]
	meterDrops map[of.MeterID]uint64

	namedAt, collectedAt, rulesReadAt time.Time
	wasBusy                           bool
}

// Run records until ctx ends, which is when the node starts afresh or stops.
func (r *Recorder) Run(ctx context.Context, socket string, south ovsdb.Conn) {
	const reconnectPause = 200 * time.Millisecond
	defer r.forgetNode()
	for again := true; again; again = wait.Pause(ctx, reconnectPause) {
		s := &session{Recorder: r, south: south, queue: make(chan sighting, queueLength), repeats: newRepeats()}
		s.lastDrops.half = queueLength
		r.Log.Debug("no connection for records", "cause", s.connect(ctx, socket))
	}
}

func (s *session) connect(ctx context.Context, socket string) error {
	stream, err := jsonrpc.DialUnix(ctx, socket)
	if err != nil {
		return err
	}
	conn, err := of.Open(ctx, stream, s.admit)
	if err != nil {
		return err
	}
	defer conn.Close()
	s.conn = conn
	err = errors.Join(conn.Listen(listener), conn.Empty(lflow.TableRepeats), conn.Empty(lflow.TableRuleCounts), s.rules.read(conn))
	if err != nil {
		return err
	}
	s.meterDrops, err = conn.MeterDrops()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for err == nil {
		select {
		case first := <-s.queue:
			err = s.takeQueue(first)
		case first := <-s.hostDrops:
			s.takeHostDrops(first)
		case <-s.rulesChanged:
			err = s.rules.install(conn)
		case now := <-ticker.C:
			err = s.keepUp(now)
		case visit := <-s.visits:
			err = s.serve(visit)
		case <-conn.Done():
			err = conn.Err()
		}
	}
	return err
}

// admit runs in the connection's reader.
func (s *session) admit(p of.PacketIn) {
	if len(p.Userdata) != 1 {
		return // it came before Listen, and is for another service
	}
	seen, ok := parseSighting(p, time.Now())
	// Its first fragment stands for a connection.
	if !ok || seen.isLaterFragment && seen.class != drops {
		return
	}
	seen.metering = metering(p.Userdata[0])
	select {
	case s.queue <- seen:
	default:
		s.missed[seen.class].Add(1)
	}
}

func (s *session) takeQueue(first sighting) error {
	s.updateDirectory()
	s.takePacket(first)
	for range len(s.queue) {
		s.takePacket(<-s.queue)
	}
	return s.repeats.send(s.conn)
}

func (s *session) updateDirectory() {
	store := s.Objects()
	if s.directory == nil || s.directory.store != store {
		s.directory = newDirectory(store, s.IsZone)
	}
	s.directory.update(s.south.View().Data)
	s.namedAt = time.Now()
}

func (s *session) takePacket(seen sighting) {
	from := s.sourceOf(seen)
	s.repeats.note(seen, from)
	if seen.class == allowed && seen.Event == Sent && s.repeats.mayExcuse(from) && s.directory.isForWorkload(seen.pattern) {
		s.repeats.excuse(seen, from)
	}
	s.take(seen)
}

// sourceOf trusts an address only where nothing else tells the senders of an origin apart.
func (s *session) sourceOf(seen sighting) source {
	from := source{class: seen.class, origin: seen.origin}
	if seen.metering == ofWorkload {
		return from
	}
	from.datapath, from.inport = seen.datapath, seen.inport
	datapath, _ := s.directory.datapaths.PeekAny(seen.datapath)
	if !isOfWorkload(s.directory.portAt(datapath, seen.inport)) && !seen.isARP {
		from.address = seen.from
	}
	return from
}

func (s *session) take(seen sighting) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rule := s.rules.named(seen.Rule)
	// A sender's own pipeline shows the translation.
	if seen.Event == Sent || seen.dialled.IsValid() && !seen.IsEgress {
		f := s.directory.name(seen, rule, service{})
		if seen.Event == Sent && seen.dialled.IsValid() {
			s.dials.note(seen, service{party: f.facts.service.Value(), port: f.facts.servicePort})
		}
		s.place(f)
		return
	}
	for _, p := range s.dials.claim(seen) {
		seen.count = p.count
		s.place(s.directory.name(seen, rule, p.service))
	}
}

// place needs the lock.
func (s *session) place(f finding) {
	seen := f.sighting
	switch {
	case seen.class == drops:
		ends, _ := seen.dial().Split()
		s.lastDrops.put(ends, seen.at)
		s.keep(f)
	case seen.class == dials && f.facts.verdict == observe.Allowed, !s.directory.isFinal(f):
	case seen.Event == Received:
		s.keep(f)
	case len(s.leaving) < queueLength:
		s.leaving = append(s.leaving, f)
	default:
		s.missed[allowed].Add(seen.count)
	}
}

// release records the connections that have waited since a time, unless they were dropped after all.
func (s *session) release(since time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leaving = slices.DeleteFunc(s.leaving, func(f finding) bool {
		if f.at.After(since) {
			return false
		}
		// The drops of a busy sender are read only every second.
		const lag = 2 * time.Second
		ends, _ := f.dial().Split()
		droppedAt, _ := s.lastDrops.get(ends)
		if droppedAt.Before(f.at.Add(-lag)) {
			s.keep(f)
		}
		return true
	})
}

func (s *session) keepUp(now time.Time) error {
	s.release(now.Add(-tick))
	if now.Sub(s.namedAt) > directoryLife {
		s.directory = nil
	}
	if now.Sub(s.collectedAt) < time.Second {
		return nil
	}
	s.collectedAt = now
	// A meter's last drops come after the last packet that it let through.
	isBusy := s.repeats.isBusy()
	readsMeters := isBusy || s.wasBusy
	s.wasBusy = isBusy
	s.repeats.endSecond(now)
	err := s.collect(now)
	if err == nil && readsMeters {
		err = s.readMeters()
	}
	if err == nil && now.Sub(s.rulesReadAt) > rulePause {
		s.rulesReadAt = now
		err = s.rules.read(s.conn)
	}
	if err != nil {
		return err
	}
	return s.rules.install(s.conn)
}

func (s *session) collect(now time.Time) error {
	if len(s.repeats.tallies) == 0 {
		return nil
	}
	s.updateDirectory()
	found, err := s.repeats.collect(s.conn, now, s.directory.isForWorkload)
	// What was dialled must be known before what became of it.
	for _, isSent := range []bool{true, false} {
		for _, seen := range found {
			if (seen.Event == Sent) == isSent {
				s.take(seen)
			}
		}
	}
	return err
}

func (s *session) readMeters() error {
	counts, err := s.conn.MeterDrops()
	if err != nil {
		return err
	}
	for id, packets := range counts {
		c, isOurs := classOfMeter(id)
		// A count that has fallen is that of a new meter.
		if packets >= s.meterDrops[id] {
			packets -= s.meterDrops[id]
		}
		if isOurs {
			s.missed[c].Add(packets)
		}
	}
	s.meterDrops = counts
	return nil
}

// A visit asks that the bridge's counters be read now.
type visit struct {
	readsRules bool
	done       chan struct{}
}

func (s *session) serve(v visit) error {
	defer close(v.done)
	if v.readsRules {
		return s.rules.read(s.conn)
	}
	err := s.collect(time.Now())
	if err == nil && (s.wasBusy || s.repeats.isBusy()) {
		return s.readMeters()
	}
	return err
}
