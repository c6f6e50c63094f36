package northd

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

func quotedIn(text string) (names []string) {
	for _, found := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(text, -1) {
		names = append(names, found[1])
	}
	return names
}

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

// A manual is what docs/compatibility.md says of the Northbound.
type manual struct {
	whole, missing, tuning []string
	works, fails           map[string][]string
}

func readManual(t *testing.T) manual {
	text, err := os.ReadFile("../../docs/compatibility.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(text), "## The Northbound")
	section, _, _ = strings.Cut(section, "\n## ")
	listAfter := func(words string) []string {
		_, rest, _ := strings.Cut(section, words)
		list, _, _ := strings.Cut(rest, "`.")
		return quotedIn(list + "`")
	}
	m := manual{
		whole: listAfter("These tables work whole:"), missing: listAfter("These do not work:"), tuning: listAfter("not needed:"),
		works: map[string][]string{}, fails: map[string][]string{},
	}
	for line := range strings.Lines(section) {
		if cells := strings.Split(line, "|"); strings.HasPrefix(line, "| `") {
			table := quotedIn(cells[1])[0]
			// Words in brackets explain.
			m.works[table] = quotedIn(regexp.MustCompile(`\([^)]*\)`).ReplaceAllString(cells[2], ""))
			m.fails[table] = quotedIn(cells[3])
		}
	}
	m.works["NB_Global"] = append(m.works["NB_Global"], m.tuning...)
	return m
}

func TestTheManualListsWhatTheRulesClaim(t *testing.T) {
	claimed, m := newNorthd(rows.Quiet{}).claims, readManual(t)
	for _, table := range nb.Schema().Tables {
		name, unclaimed := table.Name, claimed.unclaimed(table)
		isWhole, isMissing := len(unclaimed) == 0, len(claimed[name]) == 0
		isServers := name == "Connection" || name == "SSL"
		if !isServers && slices.Contains(m.whole, name) != isWhole || slices.Contains(m.missing, name) != isMissing {
			t.Errorf("%s is in the wrong list: it lacks %v", name, unclaimed)
		}
		if isWhole || isMissing {
			continue
		}
		var options []string
		for _, setting := range claimed[name] {
			if option, isOption := strings.CutPrefix(setting, "options:"); isOption {
				options = append(options, option)
			}
		}
		if diff := cmp.Diff(slices.Sorted(slices.Values(options)), slices.Sorted(slices.Values(m.works[name]))); diff != "" {
			t.Errorf("the options of %s, as claimed and in the manual:\n%s", name, diff)
		}
		for _, column := range unclaimed {
			if !slices.Contains(keyedColumns, column) && !slices.Contains(m.fails[name], column) {
				t.Errorf("the manual does not say that %s of %s does not work", column, name)
			}
		}
		for _, setting := range m.fails[name] {
			if slices.Contains(claimed[name], setting) || slices.Contains(options, setting) {
				t.Errorf("the manual says that %s of %s does not work", setting, name)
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
