package hostnet

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestANamespacePushesOutOnlyItsOwnNames(t *testing.T) {
	now := time.Now()
	asked := parseAskedNames([]string{"inherited.example"}, now)
	flood := func(namespace, label string) {
		for i := range 300 {
			now = now.Add(time.Second)
			asked.note(namespace, fmt.Sprintf("n%d.%s.example", i, label), now)
		}
	}
	expect := func(name string, want bool) {
		t.Helper()
		if slices.Contains(strings.Split(asked.String(), ","), name) != want {
			t.Errorf("%s: remembered is not %v", name, want)
		}
	}
	asked.note("quiet", "api.example", now)
	// Asking for another's name does not make it one's own to lose.
	asked.note("noisy", "api.example", now)
	flood("noisy", "a")
	expect("n0.a.example", false)
	expect("n299.a.example", true)

	// A restart keeps whose they are, and a full host takes nothing from anyone.
	asked = parseAskedNames(strings.Split(asked.String(), ","), now)
	flood("noisy", "b")
	for i := range 20 {
		flood(fmt.Sprint("more", i), strings.Repeat("x", 60))
	}
	expect("n299.a.example", false)
	expect("api.example", true)
	expect("inherited.example", true)
	if size := len(asked.String()); size > mostHostBytes || asked.refusedAt.IsZero() {
		t.Errorf("the list has %d bytes, and was last full at %v", size, asked.refusedAt)
	}
	asked.keep(now.Add(nameLifetime+time.Second), func(string) bool { return true })
	if asked.String() != "" {
		t.Error("names outlast their lifetime")
	}
}
