package northd

import (
	"slices"
	"strings"

	"kiln/agent/derive/rows"
	"kiln/ovsdb/nb"
)

// TableSupport is what the rules implement of one table of the Northbound.
type TableSupport struct {
	Name string
	// IsWhole means that every column works with any content, and IsMissing that none does.
	IsWhole, IsMissing bool
	// Options are the keys that work. Those of a column other than options and other_config have its name and a colon before them.
	Options []string
	// Lacking are the columns that do not work.
	Lacking []string
}

// Support returns the rules' claims for the manual, in the schema's order.
func Support() (tables []TableSupport) {
	claimed := newNorthd(rows.Quiet{}).claims
	for _, table := range nb.Schema().Tables {
		unclaimed := claimed.unclaimed(table)
		t := TableSupport{Name: table.Name, IsWhole: len(unclaimed) == 0, IsMissing: len(claimed[table.Name]) == 0}
		t.Lacking = slices.DeleteFunc(unclaimed, func(column string) bool { return slices.Contains(keyedColumns, column) })
		for _, setting := range claimed[table.Name] {
			if strings.Contains(setting, ":") && !strings.HasPrefix(setting, "other_config:") {
				t.Options = append(t.Options, strings.TrimPrefix(setting, "options:"))
			}
		}
		slices.Sort(t.Options)
		tables = append(tables, t)
	}
	return tables
}
