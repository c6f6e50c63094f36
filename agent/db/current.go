package db

import (
	"context"

	"kiln/ovsdb"
)

// Current returns every database, with all writes that were acknowledged before the call. It fails on a member that is cut off.
func (d *DB) Current(ctx context.Context) (all []*ovsdb.Snapshot, err error) {
	err = d.unlessReady()
	if err != nil {
		return nil, err
	}
	databases := d.Store.Databases()
	for _, db := range databases {
		err = d.catchUp(ctx, db.Name())
		if err != nil {
			return nil, err
		}
	}
	for _, db := range databases {
		all = append(all, db.Latest().Data)
	}
	return all, nil
}
