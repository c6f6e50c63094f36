package chassis_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/derive/derivetest"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A slowSouthbound shows each chassis's answer after its delay.
type slowSouthbound struct {
	ovsdb.Conn
	t      *testing.T
	db     *derivetest.Database
	start  time.Time
	delays map[string]time.Duration
}

func (s slowSouthbound) Transact(ctx context.Context, ops ...ovsdb.Op) error {
	return s.db.Transact(ctx, ops...)
}

func (s slowSouthbound) View() ovsdb.View {
	for row := range sb.ChassisPrivateTable.All(s.db.Data) {
		for key := range row.ExternalIDs().All() {
			question, isQuestion := strings.CutPrefix(key, "kiln-ask-")
			if isQuestion && time.Since(s.start) >= s.delays[row.Name()] {
				commit(s.t, s.db, chassis.SetID(row.Row, key, ""), chassis.SetID(row.Row, "kiln-answer-"+question, "heard"))
			}
		}
	}
	return ovsdb.View{Data: s.db.Data, Current: true}
}

func TestAskWaitsBeyondItsPatienceOnlyWhileAnswersKeepComing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		delays := map[string]time.Duration{
			"a": 3 * time.Second, "b": 4500 * time.Millisecond, "c": 6 * time.Second, "late": 9 * time.Second,
		}
		south := slowSouthbound{t: t, db: derivetest.NewDatabase(sb.Schema()), start: time.Now(), delays: delays}
		for name := range delays {
			commit(t, south.db, ovsdb.Insert("Chassis_Private", id(name), sb.ChassisPrivateTable.Name.Is(name)))
		}
		answers, err := chassis.Ask[string](t.Context(), south, chassis.TopicSummary, 4*time.Second, slices.Collect(maps.Keys(delays))...)
		if err != nil {
			t.Fatal(err)
		}
		for name := range delays {
			if errors.Is(answers[name].Err, chassis.ErrSilent) != (name == "late") {
				t.Errorf("%s: %v", name, answers[name].Err)
			}
		}
	})
}
