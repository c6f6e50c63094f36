package manifest_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/objects/manifest"
)

func vpcNamed(name string) []byte {
	return fmt.Appendf(nil, "{apiVersion: kubeovn.io/v1, kind: Vpc, metadata: {name: %s}}\n", name)
}

// A follower reads a directory as a controller does.
type follower struct {
	t      *testing.T
	dir    string
	events *manifest.Events
	last   *manifest.Directory
}

// newFollower has enough files for most readings to go by events.
func newFollower(t *testing.T) *follower {
	f := &follower{t: t, dir: t.TempDir(), events: manifest.NewEvents()}
	t.Cleanup(f.events.Close)
	for i := range 1000 {
		f.must(os.WriteFile(filepath.Join(f.dir, fmt.Sprint("f", i, ".yaml")), vpcNamed(fmt.Sprint("v", i)), 0o600))
	}
	f.read()
	f.read()
	return f
}

func (f *follower) must(err error) {
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *follower) read() (source objects.Source) {
	f.events.Refresh(f.dir)
	now := f.events.Reading()
	now.HoldUnfinished(f.last, f.events)
	now.Parse(&source)
	f.last = now
	return source
}

func placesOf(source objects.Source) (places []string) {
	for _, d := range source.Manifests {
		places = append(places, d.File+" "+d.Object.Key().Name)
	}
	return places
}

func TestReadingByEventsGivesWhatReadingAllDoes(t *testing.T) {
	r, f := rand.New(rand.NewPCG(9, 9)), newFollower(t)
	anyPath := func() string {
		return filepath.Join(f.dir, []string{"a.yaml", "b.YML", "f1.yaml", ".hidden.yaml", "notes.txt", "sub", "sub/a.yaml"}[r.IntN(7)])
	}
	for step := range 60 {
		// Any of these may fail, which is as good as no change.
		switch r.IntN(7) {
		case 0:
			_ = os.RemoveAll(anyPath())
		case 1:
			_ = os.Rename(anyPath(), anyPath())
		case 2:
			_ = os.Mkdir(filepath.Join(f.dir, "sub"), 0o700)
		case 3:
			_ = os.Symlink(anyPath(), anyPath())
		default:
			_ = os.WriteFile(anyPath(), vpcNamed(fmt.Sprint("s", step)), 0o600)
		}
		var whole objects.Source
		manifest.Read(f.dir).Parse(&whole)
		if got, want := placesOf(f.read()), placesOf(whole); !slices.Equal(got, want) {
			t.Fatalf("step %d: %d objects by events, and %d in all", step, len(got), len(want))
		}
	}
}

func TestOneNewFileIsAllThatIsParsed(t *testing.T) {
	f := newFollower(t)
	before := f.read().Manifests
	if f.events.Refresh(f.dir) {
		t.Error("a directory that nobody has touched has news")
	}
	f.must(os.WriteFile(filepath.Join(f.dir, "z.yaml"), vpcNamed("z"), 0o600))
	after := f.read().Manifests
	if len(after) != len(before)+1 || !slices.Equal(before, after[:len(before)]) {
		t.Errorf("of %d objects, not all are those that were parsed before", len(after))
	}
}
