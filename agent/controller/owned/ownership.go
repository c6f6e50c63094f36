package owned

import (
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/ovsdb"
)

// Every Northbound row of the controller names its object in external_ids.
const (
	OwnerKey   = objects.OwnerKey
	UIDKey     = "kiln-uid"
	contentKey = objects.ContentKey
)

func PathOf(key objects.Key) string { return string(key.Kind) + "/" + key.Path() }

func By(key objects.Key) map[string]string {
	return map[string]string{"vendor": "kiln", OwnerKey: PathOf(key)}
}

var (
	ExternalIDs = ovsdb.MapColumn[string, string]("external_ids")
	DefaultVpc  = objects.KindVpc.Named(objects.DefaultVpc)
	// KubeOVN owns the rows that a migration has given to the controller, until that has changed or deleted them.
	KubeOVN = objects.Kind("KubeOVN").Named("adopted")
)

func IsOurs(row *ovsdb.Row) bool { return ExternalIDs.Of(row).Get(OwnerKey) != "" }

func plainTable(name string) ovsdb.Table[*ovsdb.Row] {
	return ovsdb.Table[*ovsdb.Row]{Name: name, View: func(row *ovsdb.Row) *ovsdb.Row { return row }}
}

func ByName(sink *rows.Sink, table string) *rows.Owned[string] {
	return rows.Own(sink, plainTable(table), func(row *ovsdb.Row) (string, bool) {
		return ovsdb.Column[string]("name").Of(row), IsOurs(row)
	})
}

// Members leaves alone the members of a set that others added.
func Members(sink *rows.Sink, table string, column ovsdb.SetColumn[ovsdb.UUID], memberTable string) *rows.Members[ovsdb.UUID] {
	return rows.OwnMembers(sink, plainTable(table), column, func(data *ovsdb.Snapshot, _ *ovsdb.Row, member ovsdb.UUID) bool {
		return IsOurs(data.Row(memberTable, member))
	})
}

// ByContent is the rows of a table that are known by their content, and so are replaced rather than changed.
type ByContent struct{ rows *rows.Owned[string] }

func OwnByContent(sink *rows.Sink, table string) ByContent {
	return ByContent{rows.Own(sink, plainTable(table), func(row *ovsdb.Row) (string, bool) {
		return ExternalIDs.Of(row).Get(contentKey), IsOurs(row)
	})}
}

func (n ByContent) Want(r *derive.Run, owner objects.Key, columns ...ovsdb.Field) ovsdb.UUID {
	return n.wantFor(r, owner, "", columns...)
}

// wantFor also records which of the owner's rules the row is for.
func (n ByContent) wantFor(r *derive.Run, owner objects.Key, rule string, columns ...ovsdb.Field) ovsdb.UUID {
	ids := By(owner)
	if rule != "" {
		ids[objects.RuleKey] = rule
	}
	ids[contentKey] = contentHash(ids[OwnerKey], rule, columns)
	n.rows.Want(r, ids[contentKey], append(columns, ExternalIDs.Is(ids))...)
	return n.rows.Ref(r, ids[contentKey])
}

// contentHash stands for the name of a stored row, so its bytes must never change.
func contentHash(owner, rule string, columns []ovsdb.Field) string {
	parts := make([]string, len(columns))
	for i, column := range columns {
		parts[i] = "{" + column.Column + " " + column.Value.String() + "}"
	}
	return ovsdb.DeriveUUID([]byte(owner + rule + "[" + strings.Join(parts, " ") + "]")).String()
}

// isAmong tells the keys of a map that are the controller's from those that operators may set.
func isAmong(keys ...string) func(*ovsdb.Snapshot, *ovsdb.Row, string) bool {
	return func(_ *ovsdb.Snapshot, row *ovsdb.Row, key string) bool {
		return IsOurs(row) && slices.Contains(keys, key)
	}
}

// OwnerOf returns the object that a row is for. Its kind is empty if the row is not the controller's.
func OwnerOf(row *ovsdb.Row) objects.Key {
	kind, path, _ := strings.Cut(ExternalIDs.Of(row).Get(OwnerKey), "/")
	return objects.Kind(kind).At(path)
}
