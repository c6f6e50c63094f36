package objects

import (
	"sync"

	"kiln/ovsdb"
)

// Notifier gives a Store its Notify. The zero value is ready.
type Notifier struct{ watchers sync.Map }

// Notify implements Store.
func (n *Notifier) Notify(wake chan<- struct{}) (stop func()) {
	n.watchers.Store(&wake, wake)
	return func() { n.watchers.Delete(&wake) }
}

// Wake tells every watcher that the view has changed.
func (n *Notifier) Wake() {
	for _, wake := range n.watchers.Range {
		ovsdb.Wake(wake.(chan<- struct{}))
	}
}
