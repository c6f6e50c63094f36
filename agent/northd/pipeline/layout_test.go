package pipeline

import (
	"testing"

	"kiln/datapath/lflow"
)

func TestNoStageOrFieldOverlapsAnother(t *testing.T) {
	if err := Check(); err != nil {
		t.Error(err)
	}
}

func TestAnOverlapIsFound(t *testing.T) {
	for name, c := range map[string]struct {
		declare  func(*layout)
		overlaps bool
	}{
		"the next bit":          {func(l *layout) { l.flag("b", 1, 4) }, false},
		"the same bit":          {func(l *layout) { l.flag("b", 1, 3) }, true},
		"bits around it":        {func(l *layout) { l.number("b", 1, 0, 7) }, true},
		"an xreg over it":       {func(l *layout) { l.mac("b", 0) }, true},
		"an xxreg over it":      {func(l *layout) { l.wide("b", 0) }, true},
		"one that may share":    {func(l *layout) { l.wide("b", 0, "a") }, false},
		"the next xxreg":        {func(l *layout) { l.wide("b", 1) }, false},
		"the same table":        {func(l *layout) { l.stage(lflow.Ingress, 2, "b") }, true},
		"the other pipeline's":  {func(l *layout) { l.stage(lflow.Egress, 2, "b") }, false},
		"beyond the last table": {func(l *layout) { l.stage(lflow.Egress, 19, "b") }, true},
	} {
		l := new(layout)
		l.flag("a", 1, 3)
		l.stage(lflow.Ingress, 2, "a")
		c.declare(l)
		if err := l.check(); (err != nil) != c.overlaps {
			t.Errorf("%s: %v", name, err)
		}
	}
}
