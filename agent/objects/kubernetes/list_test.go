package kubernetes

import (
	"fmt"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
)

func TestAListNeitherUndoesAWatchNorYieldsToALostHistory(t *testing.T) {
	const kind = objects.KindNamespace
	s := &Store{mirror: embedded.NewMirror(), versions: map[objects.Key]uint64{}, followed: map[objects.Kind]uint64{}}
	at := func(name string, version uint64) item {
		return item{
			Copy:    embedded.Copy{Kind: kind, Meta: objects.Meta{Name: name, Labels: map[string]string{"v": fmt.Sprint(version)}}},
			version: version,
		}
	}
	expect := func(want string) {
		t.Helper()
		got := ""
		for _, object := range s.mirror.Snapshot().List(kind) {
			got += object.Metadata().Name + object.Metadata().Labels["v"]
		}
		if got != want {
			t.Errorf("the mirror has %q, not %q", got, want)
		}
	}
	s.takeList(kind, []item{at("a", 10), at("b", 20)}, 20, 0)
	expect("a10b20")

	t.Log("an object goes while a list that has it is on its way")
	s.takeEvent(at("a", 21), true)
	s.takeList(kind, []item{at("a", 10), at("b", 20)}, 20, 20)
	expect("b20")

	t.Log("or while the answer to a write is")
	s.takeAnswer(at("a", 10), false)
	s.takeAnswer(at("a", 10), true)
	expect("b20")
	s.takeAnswer(at("b", 22), false)
	s.takeAnswer(at("d", 23), true)
	expect("b22d23")

	t.Log("the server is restored from a backup")
	s.takeEvent(at("c", 24), false)
	s.takeList(kind, []item{at("b", 5)}, 6, 24)
	expect("b5")

	t.Log("a list has no version")
	s.takeList(kind, nil, 0, 6)
	expect("")
}
