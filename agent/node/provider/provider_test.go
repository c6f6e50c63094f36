package provider

import (
	"errors"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"time"

	"kiln/agent/node/reserved"
	"kiln/ovsdb/vswitch"
)

// keeperOf returns one whose database is never connected, so that it can change nothing.
func keeperOf(t *testing.T, datapath string) *Keeper {
	t.Helper()
	needs := new(reserved.Monitor)
	needs.Links = []string{"lo"}
	return New(slog.New(slog.DiscardHandler), vswitch.New(t.TempDir()), func() string { return datapath }, needs)
}

func TestANetworkThatTheHostCannotHaveIsReportedWithItsCause(t *testing.T) {
	for _, c := range []struct{ datapath, nic, want string }{
		{nic: "kiln-absent0", want: ErrStarting.Error()},
		{datapath: vswitch.Kernel, nic: "kiln-absent0", want: "there is no interface kiln-absent0"},
		{datapath: vswitch.Kernel, nic: "lo", want: "lo is kiln's own"},
	} {
		k := keeperOf(t, c.datapath)
		k.Want(map[string]Uplink{"blue": {Interface: c.nic}})
		if k.Report() != nil {
			t.Errorf("before any audit the report is %v", k.Report())
		}
		k.audit(t.Context())
		if !maps.Equal(k.Report(), map[string]string{"blue": c.want}) {
			t.Errorf("the report is %v, want %s", k.Report(), c.want)
		}
		k.Want(nil)
		k.audit(t.Context())
		if k.Report() == nil || len(k.Report()) > 0 {
			t.Errorf("with nothing wanted the report is %#v", k.Report())
		}
	}
}

func TestAFailedMoveIsTriedAgainOnlyAfterAPauseOrWithAnotherInterface(t *testing.T) {
	for _, c := range []struct {
		nic, want string
		age       time.Duration
	}{
		{nic: "kiln-absent0", want: "cut off; undone"},
		{nic: "kiln-absent0", age: 2 * retryPause, want: "there is no interface"},
		{nic: "kiln-absent1", want: "there is no interface"},
	} {
		k := keeperOf(t, vswitch.Kernel)
		undone := failure{cause: errors.New("cut off\nundone"), at: time.Now().Add(-c.age)}
		k.setbacks[wiring{network: "blue", nic: "kiln-absent0"}] = undone
		k.Want(map[string]Uplink{"blue": {Interface: c.nic}})
		k.audit(t.Context())
		if !strings.HasPrefix(k.Report()["blue"], c.want) {
			t.Errorf("%s after %v: the report is %v, want %s", c.nic, c.age, k.Report(), c.want)
		}
	}
}
