package controller

import (
	"context"
	"errors"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/ovsdb"
)

// A Rehearsal is what a controller would make of a Northbound and of Kubernetes' objects.
type Rehearsal struct {
	// First is the Northbound after the first transaction, and Last once it has come to rest.
	First, Last *ovsdb.Snapshot
	Objects     objects.View
}

// Rehearse runs the rules in memory. The patches are applied to the objects beforehand.
func Rehearse(ctx context.Context, reporter derive.Reporter, settings Settings, north *ovsdb.Snapshot, all *embedded.Mirror,
	patches []objects.Patch,
) (Rehearsal, error) {
	store := embedded.NewSketch(all.Snapshot())
	err := store.Patch(ctx, patches...)
	if err != nil {
		return Rehearsal{}, err
	}
	c := newController(reporter, true, settings)
	db := &wholeWriter{Memory: ovsdb.Memory{Data: north}}
	var r Rehearsal
	// A round writes only so many patches. Some, such as a Service's own status, never show in this store.
	const roundsForAResult = 10
	for round, most := 0, 0; round <= most; round++ {
		c.compute(db.Data, nil, store.View().Objects)
		most = max(most, roundsForAResult*(1+c.patches.Len()/patchBatch))
		err := c.write(ctx, db, nil, store)
		if err != nil || db.refusal != nil {
			return r, errors.Join(err, db.refusal)
		}
		if round == 0 {
			r.First = db.Data
		}
		if c.patches.Len() == 0 && c.sink.Clean() {
			break
		}
	}
	r.Last, r.Objects = db.Data, store.View()
	return r, nil
}

// A wholeWriter notes a refusal, after which a sink would write its transaction in parts.
type wholeWriter struct {
	ovsdb.Memory
	refusal error
}

func (w *wholeWriter) Transact(ctx context.Context, ops ...ovsdb.Op) error {
	err := w.Memory.Transact(ctx, ops...)
	if w.refusal == nil {
		w.refusal = err
	}
	return err
}
