package db

import (
	"context"
	"fmt"
	"time"

	"kiln/agent/health"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/store"
)

const (
	upgradeInterval = time.Second
	// refusedPause is longer, as each try goes through the whole database.
	refusedPause = 10 * time.Second
)

// upgradeSchemas converts a database once every member has a newer schema for
// it, so that any of them could serve the result. It never converts downwards.
func (d *DB) upgradeSchemas(ctx context.Context) {
	standing := d.config.Health.NewStanding()
	session := d.Store.NewSession(store.SessionConfig{})
	defer session.Close()
	wait.For(ctx, d.Store.Ready())
	for pause := time.Duration(0); wait.Pause(ctx, pause); {
		var problems []health.Problem
		pause = upgradeInterval
		for _, schema := range d.schemas {
			db := d.Store.Database(schema.Name)
			stored := db.Schema().Version
			if ovsdb.CompareVersions(schema.Version, stored) <= 0 {
				continue
			}
			err := d.waitsFor(ctx, schema)
			if err == nil {
				if err = d.upgrade(ctx, session, db, schema); err != nil {
					pause = refusedPause
				}
			}
			if err != nil && ctx.Err() == nil {
				problems = append(problems, health.Problem{
					Subject: schema.Name, Message: fmt.Sprintf("it stays at schema %s, not %s: %v", stored, schema.Version, err),
				})
			}
		}
		standing.Replace(problems...)
	}
}

func (d *DB) waitsFor(ctx context.Context, schema *ovsdb.Schema) error {
	for _, m := range d.Member.Survey(ctx).Members {
		if ovsdb.CompareVersions(m.Schemas[schema.Name], schema.Version) < 0 {
			return fmt.Errorf("the member %s is down, or does not have it", m.Name)
		}
	}
	return nil
}

func (d *DB) upgrade(ctx context.Context, session *store.Session, db *store.Database, schema *ovsdb.Schema) error {
	if !d.Store.Cluster().Leader {
		return nil
	}
	// Tried here first, so that a refusal never holds the pipeline up.
	data := db.Latest().Data
	if _, err := ovsdb.Convert(data, schema); err != nil {
		return err
	}
	if err := ovsdb.Loses(data, schema); err != nil {
		return fmt.Errorf("%w; `ovsdb-client convert` would drop it", err)
	}
	d.config.Log.Info("converting", "database", schema.Name, "from", data.Schema().Version, "to", schema.Version)
	return session.Convert(db, schema).Wait(ctx).Err
}
