package ovsdb

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func switchSchema(t *testing.T) *Schema {
	schema, err := ParseSchema([]byte(`{"name": "S", "version": "1.0.0", "tables": {"Switch": {"isRoot": true, "columns": ` +
		`{"name": {"type": "string"}, "size": {"type": "integer"}}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

const switchName, switchSize = Column[string]("name"), Column[int64]("size")

func TestABatchByNameDoesWhatItsOperationsDoAlone(t *testing.T) {
	r, base := rand.New(rand.NewPCG(5, 5)), NewSnapshot(switchSchema(t))
	for round := range 20 {
		var ops []Op
		alone := base
		for range 60 {
			name, other := fmt.Sprint("n", r.IntN(12)), fmt.Sprint("n", r.IntN(12))
			byName := []Condition{switchName.Equals(name)}
			op := []Op{
				Insert("Switch", NewUUID(), switchName.Is(name)), DeleteWhere("Switch", byName...),
				{verb: updateOp, table: "Switch", details: &details{where: byName, fields: []Field{switchName.Is(other)}}},
				{verb: mutateOp, table: "Switch", details: &details{
					where: byName, mutations: []mutation{{"size", "+=", switchSize.Is(1).Value}},
				}},
			}[max(0, r.IntN(6)-2)]
			ops = append(ops, op)
			alone = Execute(alone, []Op{op}, Env{}).Data
		}
		base = Execute(base, ops, Env{}).Data
		for change := range Changes(alone, base, "Switch") {
			if change.Old == nil || change.New == nil || !change.Old.SameValues(change.New) {
				t.Fatalf("round %d: the batch differs at the row %v", round, change.UUID())
			}
		}
	}
}

func TestABatchByNameCostsAsMuchAsItIsLong(t *testing.T) {
	const rows = 4000
	var inserts, deletes []Op
	for i := range rows {
		inserts = append(inserts, Insert("Switch", NewUUID(), switchName.Is(fmt.Sprint(i))))
		deletes = append(deletes, DeleteWhere("Switch", switchName.Equals(fmt.Sprint(i))))
	}
	full := Execute(NewSnapshot(switchSchema(t)), inserts, Env{}).Data
	outcome := Execute(full, deletes, Env{Limits: Limits{Steps: 100 * rows}})
	if full.Len("Switch") != rows || outcome.Err != nil || outcome.Data.Len("Switch") > 0 {
		t.Errorf("%d of %d rows are left: %v", outcome.Data.Len("Switch"), full.Len("Switch"), outcome.Err)
	}
}
