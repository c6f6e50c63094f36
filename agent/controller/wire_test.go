package controller

import (
	"testing"

	"kiln/agent/objects"
)

func TestSomeRuleReadsEachKindThatUsersDeclare(t *testing.T) {
	f := newFixture(t)
	for _, kind := range objects.Kinds() {
		if kind.Resource().Declarable && !f.controller.feed.Follows(kind) {
			t.Errorf("no rule reads %s: call its rule in wire.go", kind)
		}
	}
}
