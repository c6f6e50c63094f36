package northd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// backupPrefix, with a row's UUID, is a key in the external_ids of that row's flows.
const backupPrefix = "kiln-row-"

// A backup is a good version of a Northbound row, in JSON. It is committed with the
// flows that came of it, so any northd can go on from there when the row is damaged.
type backup struct {
	row     ovsdb.UUID
	columns string
}

func backupOf(row *ovsdb.Row) backup {
	text := []byte{'{'}
	for _, column := range row.Table().Columns {
		value := row.Value(column)
		if column.Name != "external_ids" && !value.Equal(column.Default()) {
			text = column.AppendJSON(ovsdb.AppendMember(text, column.Name), value)
		}
	}
	return backup{row: row.UUID(), columns: string(append(text, '}'))}
}

func (b backup) restore(table *ovsdb.TableSchema) (*ovsdb.Row, error) {
	var columns map[string]jsontext.Value
	err := json.Unmarshal([]byte(b.columns), &columns)
	if err != nil {
		return nil, err
	}
	var fields []ovsdb.Field
	for _, column := range table.Columns {
		if columns[column.Name] == nil {
			continue
		}
		value, err := column.Decode(columns[column.Name])
		if err != nil {
			return nil, err
		}
		fields = append(fields, ovsdb.Field{Column: column.Name, Value: value})
	}
	return ovsdb.NewRow(table, b.row, fields...), nil
}

func (n *northd) declareBackups() {
	notes := rows.ReadNotes(n.sb, sb.LogicalFlowTable.Table, sb.LogicalFlowTable.ExternalIDs, backupPrefix)
	n.backups = derive.NewIndex(notes, func(key rows.NoteKey, _ string) (string, bool) { return key.Name, true })
	acls := rows.Read(n.nb, nb.ACLTable.Table)
	gone := derive.Map(notes, "drop that is gone", func(r *derive.Run, key rows.NoteKey, columns string) (aclLevel, bool) {
		id, err := ovsdb.ParseUUID(key.Name)
		if err != nil || acls.Has(r, id) || !strings.Contains(columns, `"direction"`) {
			return aclLevel{}, false
		}
		row, err := backup{row: id, columns: columns}.restore(nb.Schema().Table(nb.ACLTable.Table.Name))
		return levelOf(nb.ACL{Row: row}), err == nil && verdicts[nb.ACL{Row: row}.Action()] >= dropped
	})
	n.goneDrops = derive.NewIndex(gone, func(_ rows.NoteKey, level aclLevel) (aclLevel, bool) { return level, true })
}

// A rowKind says how to judge the rows of a table whose effect is flows.
type rowKind[R any] struct {
	view func(*ovsdb.Row) R
	// needsMatch is false if an empty match means any packet.
	needsMatch bool
	// check returns what is wrong with a row, apart from its match.
	check     func(R) error
	restricts func(R) bool
}

// A version is what is in force for a row: the row itself, its last good self, or what can be made of it.
type version[R any] struct {
	row   R
	match lflow.Match
	// backup must go on the version's flows. It is zero if the row has never been good.
	backup backup
	// closes means that the row restricts and is not understood.
	closes bool
	// missing holds the sets that the row names, and that the Northbound lacks.
	missing []lflow.SetName
}

func matchTextOf(row *ovsdb.Row) string { return ovsdb.Column[string]("match").Of(row) }

func (k rowKind[R]) parse(row *ovsdb.Row) (match lflow.Match, err error) {
	// A shorter match has too few terms to explode, unless it negates.
	const modestLength = 256
	text := matchTextOf(row)
	if text == "" && !k.needsMatch {
		return lflow.True, k.check(k.view(row))
	}
	match, err = lflow.ParseMatch(text)
	if err == nil && (len(text) > modestLength || strings.Count(text, "!") > 1) {
		err = lflow.CheckSize(match)
	}
	if err != nil {
		return nil, fmt.Errorf("match %.200q: %w", text, err)
	}
	return match, k.check(k.view(row))
}

// inForce keeps, or closes. A faulty row has its last good version. With none,
// one that restricts covers all that it may have meant, and any other is left out.
func inForce[R any](n *northd, r *derive.Run, kind rowKind[R], row *ovsdb.Row) []version[R] {
	match, err := kind.parse(row)
	if err == nil && len(n.missingSets(r, match)) == 0 {
		return []version[R]{{row: kind.view(row), match: match, backup: backupOf(row)}}
	}
	kept, hasKept := lastGood(n, r, kind, row)
	restricts := kind.restricts(kind.view(row))
	switch {
	case err != nil && hasKept:
		r.Problem("its last good version stays in force: %v", err)
		return []version[R]{kept}
	case err != nil && !restricts:
		r.Problem("it is left out: %v", err)
		return nil
	case err != nil:
		closed := versionOf(n, r, kind, row, salvage(matchTextOf(row), func(lflow.Match) bool { return true }))
		closed.closes = true
		if matchTextOf(row) == "" && !kind.needsMatch {
			r.Problem("it is not understood, so it closes in its place: %v", err)
		} else {
			r.Problem("it restricts all that it may have meant, which is %.200q: %v", closed.match, err)
		}
		return []version[R]{closed}
	}
	partial := versionOf(n, r, kind, row, match)
	partial.backup = kept.backup
	// Another client may write the set after the row. The controller does not.
	// So a Subnet's ACL closes for that, and one that replaces a drop. A router's policy does not, as it serves other tenants too.
	owner := ovsdb.MapColumn[string, string]("external_ids").Of(row).Get(objects.OwnerKey)
	isOfSubnet := strings.HasPrefix(owner, string(objects.KindSubnet)+"/")
	isVoid := restricts && !hasKept && row.Table().Name == nb.ACLTable.Table.Name && lflow.IsImpossible(partial.match)
	if isVoid && (isOfSubnet || n.replacesDrop(r, nb.ACL{Row: row})) {
		isWhole := func(term lflow.Match) bool {
			return !lflow.IsImpossible(lflow.WithoutSets(term, partial.missing, lflow.Restricts))
		}
		closed := versionOf(n, r, kind, row, salvage(matchTextOf(row), isWhole))
		closed.closes = true
		closed.backup = backup{row: row.UUID(), columns: closedMark}
		r.Problem("it restricts all that it may have meant, which is %.200q: there is no %v", closed.match, partial.missing[0])
		return []version[R]{closed}
	}
	// Two flows of one priority that disagree about a packet leave its fate to chance.
	isContradicted := hasKept && restricts && !kind.restricts(kept.row) && !lflow.IsImpossible(partial.match)
	if !hasKept || kept.backup == backupOf(row) || isContradicted {
		r.Problem("there is no %v, so what is in force is %.200q", partial.missing[0], partial.match)
		return []version[R]{partial}
	}
	r.Problem("its last good version stays in force: there is no %v", partial.missing[0])
	if restricts {
		return []version[R]{kept, partial}
	}
	return []version[R]{kept}
}

// salvage leaves out the terms that are too large, alone or together, and at worst all that are not about ports.
func salvage(text string, isSound func(lflow.Match) bool) lflow.Match {
	for _, mostTerms := range []int{32, 8, 4, 2} {
		terms := 0
		match := lflow.Salvage(text, func(term lflow.Match) bool {
			terms++
			return isSound(term) && (readsPort(term) || terms <= mostTerms && lflow.CheckSize(term) == nil)
		})
		if lflow.CheckSize(match) == nil {
			return match
		}
	}
	return lflow.Salvage(text, func(term lflow.Match) bool { return isSound(term) && readsPort(term) })
}

// closedMark stands in for the backup of a row that has taken a good one's place, and has never been good itself.
const closedMark = "{}"

// An aclLevel is what a client keeps when it edits an ACL by replacing the row.
type aclLevel struct {
	direction      string
	tier, priority int64
}

func levelOf(row nb.ACL) aclLevel { return aclLevel{row.Direction(), row.Tier(), row.Priority()} }

// replacesDrop reports whether an ACL has come just as one that restricted at its level has gone.
func (n *northd) replacesDrop(r *derive.Run, row nb.ACL) bool {
	_, columns, _ := n.backups.First(r, row.UUID().String())
	return columns == closedMark || n.goneDrops.Count(r, levelOf(row)) > 0
}

func readsPort(m lflow.Match) bool {
	return lflow.Reads(m, lflow.Inport) || lflow.Reads(m, lflow.Outport)
}

func lastGood[R any](n *northd, r *derive.Run, kind rowKind[R], row *ovsdb.Row) (version[R], bool) {
	_, columns, ok := n.backups.First(r, row.UUID().String())
	if !ok || columns == closedMark {
		return version[R]{}, false
	}
	saved := backup{row: row.UUID(), columns: columns}
	earlier, err := saved.restore(row.Table())
	if err != nil {
		return version[R]{}, false
	}
	match, err := kind.parse(earlier)
	if err != nil {
		return version[R]{}, false
	}
	kept := versionOf(n, r, kind, earlier, match)
	kept.backup = saved
	return kept, true
}

// versionOf takes the missing sets out of a match, since ovn-controller would leave out
// the whole flow. A row that restricts holds on to those which the Southbound still has.
func versionOf[R any](n *northd, r *derive.Run, kind rowKind[R], row *ovsdb.Row, match lflow.Match) version[R] {
	v := version[R]{row: kind.view(row), missing: n.missingSets(r, match)}
	if kind.restricts(v.row) {
		gone := slices.DeleteFunc(slices.Clone(v.missing), func(set lflow.SetName) bool { return n.retainSet(r, set) })
		v.match = lflow.WithoutSets(match, gone, lflow.Restricts)
	} else {
		v.match = lflow.WithoutSets(match, v.missing, lflow.Permits)
	}
	return v
}
