package embedded_test

import (
	"errors"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb/store/storetest"
)

func open(t *testing.T) *embedded.Store {
	s := embedded.Open(storetest.New(t, kilndb.Schema()).Open)
	t.Cleanup(s.Close)
	return s
}

func blue(cidr string) *objects.Subnet {
	return &objects.Subnet{Meta: objects.Meta{Name: "blue"}, Spec: objects.SubnetSpec{Addressing: objects.Addressing{CIDRBlock: cidr}}}
}

func TestSourcesDecideWhatIsInForce(t *testing.T) {
	s := open(t)
	in := func(cidr string) []objects.Declaration {
		return []objects.Declaration{{Object: blue(cidr), File: "net.yaml"}}
	}
	for _, step := range []struct {
		why                string
		source             objects.Source
		cidr, disagreement string
	}{
		{"a default", objects.Source{Host: "c", BuiltIn: []objects.Object{blue("10.9.0.0/24")}}, "10.9.0.0/24", ""},
		{"a manifest replaces it", objects.Source{Host: "b", Manifests: in("10.1.0.0/24")}, "10.1.0.0/24", ""},
		{"another host disagrees", objects.Source{Host: "a", Manifests: in("10.2.0.0/24")}, "10.1.0.0/24", "a, b"},
		{"the hosts agree", objects.Source{Host: "b", Manifests: in("10.2.0.0/24")}, "10.2.0.0/24", ""},
		{"one host still declares it", objects.Source{Host: "a"}, "10.2.0.0/24", ""},
		{"its file breaks", objects.Source{Host: "b", BrokenFiles: map[string]string{"net.yaml": ""}}, "10.2.0.0/24", ""},
		{"its directory goes", objects.Source{Host: "b", Unreadable: true}, "10.2.0.0/24", ""},
		{"the default returns", objects.Source{Host: "b"}, "10.9.0.0/24", ""},
		{"nobody declares it", objects.Source{Host: "c"}, "", ""},
	} {
		if err := s.Declare(t.Context(), &step.source); err != nil {
			t.Fatal(err)
		}
		got := s.View().Subnet("blue")
		if got == nil {
			got = blue("")
		} else if err := s.Delete(t.Context(), got.Key(), ""); !errors.Is(err, objects.ErrDeclared) {
			t.Errorf("%s: deleting it got %v", step.why, err)
		}
		if got.Spec.CIDRBlock != step.cidr || got.Disagreement != step.disagreement {
			t.Errorf("%s: got %q and disagreement %q", step.why, got.Spec.CIDRBlock, got.Disagreement)
		}
	}
}

func TestWritesRespectTheUIDAndTheHold(t *testing.T) {
	s, ctx, key := open(t), t.Context(), blue("").Key()
	uid, err := s.Create(ctx, blue("10.1.0.0/24"))
	if _, again := s.Create(ctx, blue("10.2.0.0/24")); err != nil || !errors.Is(again, objects.ErrExists) {
		t.Fatalf("got %v, then %v", err, again)
	}
	if err := s.Delete(ctx, key, "other"); !errors.Is(err, objects.ErrNotFound) {
		t.Errorf("deleting another UID got %v", err)
	}
	err = errors.Join(
		s.Patch(ctx, objects.Patch{Key: key, UID: uid, Hold: new(true), Annotations: map[string]string{"a": "1"}},
			objects.Patch{Key: key, UID: "other", Annotations: map[string]string{"a": "2"}}),
		s.Delete(ctx, key, uid))
	if got := s.View().Subnet("blue"); err != nil || got == nil || !got.Terminating() || got.Annotations["a"] != "1" {
		t.Fatalf("got %+v, %v", got, err)
	}
	if err := s.Patch(ctx, objects.Patch{Key: key, UID: uid, Hold: new(false)}); err != nil || s.View().Subnet("blue") != nil {
		t.Errorf("letting go left the object, %v", err)
	}
}
