package northd

import (
	"strings"
	"testing"

	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

func TestEachClaimIsOfAColumn(t *testing.T) {
	for name, settings := range newNorthd(rows.Quiet{}).claims {
		table := nb.Schema().Table(name)
		if table == nil {
			t.Fatalf("there is no table %s", name)
		}
		for _, setting := range settings {
			column, _, _ := strings.Cut(setting, ":")
			isOption := column == "options" || column == "other_config"
			if table.Column(column) == nil && (!isOption || table.Column("options") == nil && table.Column("other_config") == nil) {
				t.Errorf("%s has no %s", name, setting)
			}
		}
	}
}

func TestARowOfATableThatNobodyClaimsIsReported(t *testing.T) {
	f := newFixture(t)
	f.apply(ovsdb.Insert("Logical_Switch", id("s"), nb.LogicalSwitchTable.ForwardingGroups.Is(id("g"))),
		ovsdb.Insert("Forwarding_Group", id("g"), nb.ForwardingGroupTable.Name.Is("g"), nb.ForwardingGroupTable.ChildPort.Is("p")))
	f.settle()
	if got := f.problems.String(); !strings.Contains(got, `Forwarding_Group "g": not implemented`) {
		t.Errorf("the problems are:\n%s", got)
	}
}
