package matrix

import (
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestTheModelFollowsKubernetes(t *testing.T) {
	backend := Pod{Namespace: "web", Name: "web-b", App: "web-b", Host: "b"}
	pod := func(app string) Client { return Client{Pod: Pod{Namespace: "others", Name: app, App: app}, Host: "a"} }
	for _, c := range []struct {
		policy          Policy
		traffic         Traffic
		served, refused Client
	}{
		{policy: Open, traffic: LocalExternal, served: pod("stranger")},
		{policy: OnlyFriends, served: pod("friend"), refused: pod("stranger")},
		{policy: OnlyFriends, served: Client{Host: "b"}, refused: Client{Host: "a"}},
		{policy: OnlyOutside, refused: pod("friend")},
		{policy: OnlyNodes, served: Client{Host: "a"}},
		{policy: NotNodes, refused: Client{Host: "a"}},
		{policy: AdminDeny, served: pod("friend"), refused: pod("stranger")},
		{policy: EgressOnly, refused: pod("friend")},
		{policy: Private, served: Client{Host: "a"}, refused: pod("friend")},
	} {
		for client, want := range map[Client]bool{c.served: true, c.refused: false} {
			cell := Cell{Client: client, Dialled: NodePort, Via: "a", Backend: backend, Traffic: c.traffic}
			if cell.IsServed(c.policy) != want {
				t.Errorf("%s: %v: want %v", c.policy, cell, want)
			}
		}
	}
}

func TestASeedDecidesTheWorld(t *testing.T) {
	cells := New(1).Cells()
	if !slices.Equal(cells, New(1).Cells()) || slices.Equal(cells, New(2).Cells()) {
		t.Error("the cells are not a function of the seed")
	}
}

func TestEachPolicyHasManifestsOfItsOwn(t *testing.T) {
	w := New(1)
	for _, policy := range Policies {
		documents := w.Manifests(policy)
		if policy != Open && slices.Equal(documents, w.Manifests(Open)) {
			t.Errorf("%s changes nothing", policy)
		}
		for _, document := range documents {
			if err := yaml.Unmarshal([]byte(document), new(map[string]any)); err != nil {
				t.Errorf("%s: %v", document, err)
			}
		}
	}
}
