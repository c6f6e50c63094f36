package encryption

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"kiln/datapath/wireguard"
)

// The keys are those of RFC 7748, section 6.1.
const (
	storedRecord = `{"enabled":true,"stage":"on","privateKey":"dwdtCnMYpX08FsFyUbJmRd9ML4frwJkqsXf7pR25LCo=","keyGeneration":3}`
	storedPublic = "hSDwCYkwp1R0i33ctD73Wg2/Og0mOBr066SpjqqbTmo="
)

func keeperWith(t *testing.T, text string) *Keeper {
	dir := t.TempDir()
	err := os.WriteFile(filepath.Join(dir, File), []byte(text), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return NewKeeper(slog.New(slog.DiscardHandler), dir)
}

func TestAStoredRecordStillOpens(t *testing.T) {
	got := keeperWith(t, storedRecord).Announcement().String()
	if want := "on " + storedPublic + " 3"; got != want {
		t.Errorf("it announces %q, and not %q", got, want)
	}
}

func TestADamagedRecordMeansOn(t *testing.T) {
	k := keeperWith(t, storedRecord[:20])
	k.Advance(time.Now(), Cluster{IsCurrent: true}, wireguard.Announcement{})
	if k.stage != wireguard.On || k.key == (wireguard.Key{}) {
		t.Errorf("it announces %q", k.Announcement())
	}
}

func TestANewKeyIsUsedOnlyOnceItIsPublished(t *testing.T) {
	k := keeperWith(t, storedRecord)
	old := k.Announcement()
	c := Cluster{Setting: Setting{HasKeyGeneration: true, KeyGeneration: 4}, IsCurrent: true}
	for range 2 {
		k.Advance(time.Now(), c, old)
	}
	err := k.save()
	if err != nil {
		t.Fatal(err)
	}
	k = NewKeeper(k.log, k.dir)
	next := k.Announcement()
	if next.Key == old.Key || next.KeyGeneration != 4 || k.key.PublicKey() != old.Key {
		t.Fatalf("it announces %q after %q, and uses %v", next, old, k.key.PublicKey())
	}
	k.Advance(time.Now(), c, next)
	if k.key.PublicKey() != next.Key || k.Announcement() != next {
		t.Errorf("it announces %q after %q, and uses %v", k.Announcement(), next, k.key.PublicKey())
	}
}

func TestTunnelsThatBypassTheKernelCannotBeEncrypted(t *testing.T) {
	for want, tunnels := range map[error]Tunnels{errUserspace: {IsUserspace: true}, errOffload: {IsOffloaded: true}} {
		k := keeperWith(t, storedRecord)
		err := k.Apply(tunnels)
		if !errors.Is(err, want) || !k.Announcement().IsUnable {
			t.Errorf("with %+v it announces %q, and reports: %v", tunnels, k.Announcement(), err)
		}
	}
}
