package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"kiln/agent/health"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/stockfile"
)

// switches returns a Northbound whose file has several pieces.
func switches(count int, prefix string) *ovsdb.Snapshot {
	table := nb.Schema().Table("Logical_Switch")
	edit := ovsdb.NewSnapshot(nb.Schema()).Edit()
	for i := range count {
		id := ovsdb.UUID{1, byte(i >> 8), byte(i)}
		edit.Put(ovsdb.NewRow(table, id).With(nb.LogicalSwitchTable.Name.Is(fmt.Sprint(prefix, i))))
	}
	return edit.Done()
}

// A rig runs a Schedule, on the clock of synctest.
type rig struct {
	t      *testing.T
	cfg    Config
	origin Origin
	isCut  atomic.Bool
	stop   func()
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, origin: Origin{ServerID: ovsdb.NewUUID()}, stop: func() {}}
	data := switches(3, "s")
	r.cfg = Config{
		Log: slog.New(slog.DiscardHandler), Host: "a", Dir: t.TempDir() + "/backups", Interval: 6 * time.Hour, Keep: 3,
		Origin: func() Origin { return r.origin },
		Databases: func(context.Context) ([]*ovsdb.Snapshot, error) {
			if r.isCut.Load() {
				return nil, errors.New("no leader")
			}
			return []*ovsdb.Snapshot{data}, nil
		},
	}
	t.Cleanup(func() { r.stop() })
	return r
}

// runFor restarts the schedule, and lets it run.
func (r *rig) runFor(d time.Duration) {
	r.stop()
	r.cfg.Health = health.NewRole("db", r.cfg.Log)
	schedule := New(r.cfg)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { schedule.Run(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	pass(d)
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) expect(serials ...int) []Backup {
	r.t.Helper()
	list, err := List(r.cfg.Dir)
	var got []int
	for _, b := range list {
		got = append(got, b.Serial)
	}
	if err != nil || !slices.Equal(got, serials) {
		r.t.Fatalf("the backups are %v (%v), and not %v", got, err, serials)
	}
	return list
}

func (r *rig) expectFault(text string) {
	r.t.Helper()
	problems := r.cfg.Health.Report().Problems
	if (len(problems) == 0) != (text == "") || !strings.Contains(fmt.Sprint(problems), text) {
		r.t.Fatalf("the faults are %v, and not %q", problems, text)
	}
}

func TestRestartsNeitherResetTheScheduleNorAddBackups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.runFor(14 * time.Minute)
		r.expect()
		pass(time.Minute)
		r.expect(1)
		for range 5 {
			r.runFor(time.Hour)
		}
		r.expect(1)
		r.runFor(time.Hour)
		r.expect(1, 2)
		r.stop()
		pass(100 * time.Hour)
		r.runFor(5 * time.Hour)
		r.expect(1, 2, 3)
		pass(8 * time.Hour)
		r.expect(3, 4, 5)
		r.expectFault("")
	})
}

func TestABackupFromTheFutureNeitherStopsTheScheduleNorOutlivesNewerOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		_ = os.Mkdir(r.cfg.Dir, 0o700) // write reports it
		label := Label{Format: labelFormat, Host: "a", Serial: 1, Time: time.Now().AddDate(10, 0, 0), Origin: r.origin}
		_, err := write(t.Context(), r.cfg.Dir, r.cfg.Dir+"/new", label, []*ovsdb.Snapshot{switches(1, "s")})
		if err != nil {
			t.Fatal(err)
		}
		r.runFor(time.Hour)
		r.runFor(time.Hour)
		r.expect(1, 2)
		pass(11 * time.Hour)
		r.expect(2, 3, 4)
	})
}

func TestAWipedClusterDoesNotPushOutTheOldOnesBackups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.runFor(13 * time.Hour)
		r.stop()
		r.origin.ServerID = ovsdb.NewUUID()
		r.runFor(7 * time.Hour)
		r.expect(1, 2, 3, 4, 5)
		pass(60 * time.Hour)
		r.expect(3, 13, 14, 15)
	})
}

func TestOnlyItsOwnArePrunedAndADamagedOneDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.cfg.Host = "b"
		r.runFor(time.Hour)
		r.cfg.Host = "a"
		r.runFor(13 * time.Hour)
		list := r.expect(1, 2, 3, 1)
		renamed, scratch := filepath.Join(r.cfg.Dir, "before-upgrade"), filepath.Join(r.cfg.Dir, ".unfinished-a")
		err := errors.Join(os.Rename(list[0].Path, renamed), os.Truncate(list[2].Path+"/OVN_Northbound.db", 5), os.Mkdir(scratch, 0o700))
		if err != nil {
			t.Fatal(err)
		}
		pass(12 * time.Hour)
		if list = r.expect(2, 3, 4, 5, 1); list[0].Damage != "" || list[1].Damage == "" {
			t.Errorf("the damage is not where it was done: %+v", list)
		}
		pass(6 * time.Hour)
		r.expect(4, 5, 6, 1)
		_, renamedErr := os.Stat(renamed + "/OVN_Northbound.db")
		_, scratchErr := os.Stat(scratch)
		if renamedErr != nil || scratchErr == nil {
			t.Errorf("the operator's: %v; what a crash left: %v", renamedErr, scratchErr)
		}
	})
}

func TestAFailureIsAFaultAndIsTriedAgainSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.runFor(13 * time.Hour)
		r.isCut.Store(true)
		pass(30 * time.Hour)
		r.expect(1, 2, 3)
		r.expectFault("may lack acknowledged writes (no leader)")
		r.isCut.Store(false)
		pass(mostRetryPause)
		r.expect(2, 3, 4)
		r.expectFault("")
	})
}

func TestVerifyAgreesWithReadAndFindsEveryDamage(t *testing.T) {
	data := switches(5000, "s")
	var file bytes.Buffer
	image := stockfile.NewImage(data)
	size, err := image.WriteTo(&file)
	if err != nil || size != image.Size() || size != int64(file.Len()) {
		t.Fatalf("it wrote %d of %d bytes: %v", size, image.Size(), err)
	}
	text := file.Bytes()
	read, err := stockfile.Read(bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	for _, same := range []*ovsdb.Snapshot{data, read.Data} {
		if err := stockfile.Verify(bytes.NewReader(text), same); err != nil {
			t.Error(err)
		}
	}
	for _, other := range []*ovsdb.Snapshot{switches(4999, "s"), switches(5001, "s"), switches(5000, "t")} {
		if stockfile.Verify(bytes.NewReader(text), other) == nil {
			t.Error("it takes the file for another database's")
		}
	}
	damaged := [][]byte{text[:len(text)-1], append(slices.Clone(text), 'x'), bytes.Replace(text, []byte("by kiln"), []byte("by kilo"), 1)}
	for at := 0; at < len(text); at += len(text) / 20 {
		flipped := slices.Clone(text)
		flipped[at] ^= 1
		damaged = append(damaged, flipped, text[:at])
	}
	for i, bad := range damaged {
		if stockfile.Verify(bytes.NewReader(bad), data) == nil {
			t.Errorf("it misses the damage %d", i)
		}
	}
}
