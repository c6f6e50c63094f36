package raft

import (
	json "github.com/go-json-experiment/json/v1"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	hraft "github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"kiln/ovsdb"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unsealedMember returns a directory with a term, a vote and an identity that have no checksums.
func unsealedMember(t *testing.T) (Config, identity) {
	config := Config{Log: slog.New(slog.DiscardHandler), Dir: t.TempDir()}
	self := identity{Format: 1, Name: "a", ServerID: ovsdb.NewUUID(), ClusterID: ovsdb.NewUUID(), Founders: map[string]string{"a": "local"}}
	text, err := json.Marshal(self)
	must(t, err)
	bolt, err := raftboltdb.NewBoltStore(filepath.Join(config.Dir, logFile))
	must(t, err)
	must(t, bolt.Set([]byte(identityKey), text))
	must(t, bolt.SetUint64([]byte(termKey), 7))
	must(t, bolt.SetUint64([]byte(voteTermKey), 6))
	must(t, bolt.Set([]byte(voteKey), []byte("192.0.2.1:6643")))
	must(t, bolt.Close())
	return config, self
}

func TestEveryFlippedBitOfTermVoteAndIdentityIsFound(t *testing.T) {
	config, self := unsealedMember(t)
	d, err := openDisk(config)
	must(t, err)
	defer d.close()
	term, _ := d.stable.GetUint64([]byte(termKey))
	vote, _ := d.stable.Get([]byte(voteKey))
	if term != 7 || string(vote) != "192.0.2.1:6643" || d.identity().ClusterID != self.ClusterID {
		t.Fatalf("values without checksums became the term %d, the vote %q and %+v", term, vote, d.identity())
	}
	for key := range stableNames {
		good, err := d.bolt.Get([]byte(key))
		must(t, err)
		for bit := range 8 * len(good) {
			bad := slices.Clone(good)
			bad[bit/8] ^= 1 << (bit % 8)
			if key == identityKey {
				_, err = decodeIdentity(bad)
			} else {
				memory := hraft.NewInmemStore()
				must(t, memory.Set([]byte(key), bad))
				_, err = checkedStable{memory}.Get([]byte(key))
			}
			if err == nil || !strings.Contains(err.Error(), "damaged") {
				t.Fatalf("bit %d of %s: %v", bit, key, err)
			}
		}
	}
}

func TestAFlippedBitInTheFileStopsTheStart(t *testing.T) {
	config, _ := unsealedMember(t)
	d, err := openDisk(config)
	must(t, err)
	must(t, d.close())
	path := filepath.Join(config.Dir, logFile)
	good, err := os.ReadFile(path)
	must(t, err)
	for _, c := range []struct{ old, damaged, want string }{
		{termKey + "\x00\x00\x00\x00\x00\x00\x00\x07", termKey + "\x00\x00\x00\x00\x00\x00\x00\x0f", "term fails"},
		{"192.0.2.1", "192.0.2.3", "vote fails"},
		{`"name":"a"`, `"name":"c"`, "identity fails"},
		{voteKey, "LastVoteCane", "unknown key"},
		{"conf", "cong", "unknown bucket"},
		{string(good[headerStart:headerEnd]), string(good[headerStart:headerEnd-1]) + string([]byte{good[headerEnd-1] ^ 1}), "header"},
	} {
		must(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(good), c.old, c.damaged)), 0o600))
		_, err := openDisk(config)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Fatalf("got %v, want %q", err, c.want)
		}
	}
	recovery, err := OpenRecovery(config.Log, config.Dir)
	must(t, err)
	must(t, recovery.Close())
}
