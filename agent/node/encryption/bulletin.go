package encryption

import (
	"context"
	"sync/atomic"
	"time"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/datapath/wireguard"
	"kiln/ovsdb"
)

// A Bulletin keeps the host's announcement on its Node, where the controller and other zones read it.
type Bulletin struct {
	wanted, published atomic.Pointer[wireguard.Announcement]
	wake              chan struct{}
	onPublished       func()
}

// NewBulletin calls onPublished, from Run's goroutine, whenever Published changes.
func NewBulletin(onPublished func()) *Bulletin {
	b := &Bulletin{wake: make(chan struct{}, 1), onPublished: onPublished}
	b.published.Store(&wireguard.Announcement{})
	return b
}

// Post replaces the announcement. Until the first, the Node stays as it is.
func (b *Bulletin) Post(a wireguard.Announcement) {
	before := b.wanted.Swap(&a)
	if before == nil || *before != a {
		ovsdb.Wake(b.wake)
	}
}

// Published returns what the Node was last seen to have.
func (b *Bulletin) Published() wireguard.Announcement { return *b.published.Load() }

// Run writes to a Node until ctx ends.
func (b *Bulletin) Run(ctx context.Context, store objects.Store, name string) {
	const retryPause = 500 * time.Millisecond
	defer store.Notify(b.wake)()
	for due := time.Now(); wait.For(ctx, b.wake, due); {
		due = time.Time{}
		err := b.publish(ctx, store, name)
		if err != nil && wait.Pause(ctx, retryPause) {
			due = time.Now()
		}
	}
}

func (b *Bulletin) publish(ctx context.Context, store objects.Store, name string) error {
	const writePatience = 5 * time.Second
	view := store.View()
	node := view.Node(name)
	wanted := b.wanted.Load()
	if node == nil || wanted == nil || !view.Current {
		return nil
	}
	present := node.Encryption()
	if *b.published.Swap(&present) != present {
		b.onPublished()
	}
	if present == *wanted {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	notes := map[string]string{objects.AnnotationEncryption: wanted.String()}
	return store.Patch(ctx, objects.Patch{Key: node.Key(), UID: node.UID, Annotations: notes})
}
