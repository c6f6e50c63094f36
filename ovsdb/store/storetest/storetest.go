// Package storetest gives tests a store whose log is a loop in memory.
package storetest

import (
	"context"
	"sync"
	"testing"

	"kiln/ovsdb"
	"kiln/ovsdb/store"
)

// New returns a store that is ready, and that ends with the test.
func New(t testing.TB, schemas ...*ovsdb.Schema) *store.Store {
	s, stop := Start(schemas...)
	t.Cleanup(stop)
	return s
}

// Start is New for a caller that ends the store itself.
func Start(schemas ...*ovsdb.Schema) (_ *store.Store, stop func()) {
	s, replica := store.New(schemas...)
	ctx, cancel := context.WithCancel(context.Background())
	leader, outbox := replica.Lead(), replica.Connect()
	var group sync.WaitGroup
	group.Go(func() { _ = leader.Serve(ctx, "test", outbox) })
	group.Go(func() {
		for {
			entry, err := leader.Next(ctx)
			if err != nil {
				return
			}
			if err := replica.Apply(entry); err != nil {
				panic(err)
			}
		}
	})
	<-outbox.Opened()
	replica.SetCluster(store.Cluster{Connected: true, Leader: true, ClusterID: ovsdb.NewUUID(), ServerID: ovsdb.NewUUID()})
	return s, func() {
		cancel()
		group.Wait()
		replica.Close()
	}
}
