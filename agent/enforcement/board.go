package enforcement

import (
	"reflect"
	"sync"
	"time"

	"kiln/agent/objects"
	"kiln/ovsdb"
)

// Northd stands among the names of hosts for northd, which every object needs.
const Northd = ""

// A Standing is what is wrong on one host.
type Standing struct {
	// Faults holds why objects are not in force there. A key may also be that of AllOf.
	Faults map[objects.Key]string
	// Obstacle is why it takes no changes. It may lack those made after Since.
	Obstacle string
	Since    time.Time
}

// AllOf stands for the objects of a namespace that has too many faults to list.
func AllOf(namespace string) objects.Key {
	return objects.Key{Kind: objects.KindNamespace, Namespace: namespace, Name: "*"}
}

// News is all that is known of the hosts.
type News struct {
	// Standings leaves out the hosts on which nothing is wrong.
	Standings map[string]Standing
	// HasOlderHosts means that some host runs a kiln that makes no reports.
	HasOlderHosts bool
}

// A Board is where the controller and what watches the hosts for it meet. It is safe for concurrent use.
type Board struct {
	objects.Notifier

	mu       sync.Mutex
	news     *News
	north    *ovsdb.Snapshot
	lastEdit time.Time
}

// News returns nil until the hosts have been heard, and the same value for as long as nothing changes.
func (b *Board) News() *News {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.news
}

// Show takes the Northbound, by which rows are traced to their objects.
func (b *Board) Show(north *ovsdb.Snapshot) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.north = north
}

// NoteEdit takes the time at which an object was made or edited.
func (b *Board) NoteEdit(at time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if at.After(b.lastEdit) {
		b.lastEdit = at
	}
}

func (b *Board) shown() (north *ovsdb.Snapshot, lastEdit time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.north, b.lastEdit
}

func (b *Board) post(news *News) {
	if reflect.DeepEqual(b.News(), news) {
		return
	}
	b.mu.Lock()
	b.news = news
	b.mu.Unlock()
	b.Wake()
}

// byObject takes causes that have been traced.
func (c causes) byObject() map[objects.Key]string {
	faults := map[objects.Key]string{}
	for subject, cause := range causesIn(c.summarize(mostObjects)) {
		key, _ := subject.object()
		faults[key] = cause
	}
	return faults
}
