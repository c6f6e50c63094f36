package controller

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
	ownerKey   = objects.OwnerKey
	uidKey     = "kiln-uid"
	contentKey = objects.ContentKey
)

func pathOf(key objects.Key) string { return string(key.Kind) + "/" + key.Path() }

func ownedBy(key objects.Key) map[string]string {
	return map[string]string{"vendor": "kiln", ownerKey: pathOf(key)}
}

var (
	externalIDs = ovsdb.MapColumn[string, string]("external_ids")
	defaultVpc  = objects.KindVpc.Named(objects.DefaultVpc)
)

func isOurs(row *ovsdb.Row) bool { return externalIDs.Of(row).Get(ownerKey) != "" }

func plainTable(name string) ovsdb.Table[*ovsdb.Row] {
	return ovsdb.Table[*ovsdb.Row]{Name: name, View: func(row *ovsdb.Row) *ovsdb.Row { return row }}
}

func (c *controller) ownByName(table string) *rows.Owned[string] {
	return rows.Own(c.sink, plainTable(table), func(row *ovsdb.Row) (string, bool) { return ovsdb.Column[string]("name").Of(row), isOurs(row) })
}

// ownMembers leaves alone the members of a set that others added.
func (c *controller) ownMembers(table string, column ovsdb.SetColumn[ovsdb.UUID], memberTable string) *rows.Members[ovsdb.UUID] {
	return rows.OwnMembers(c.sink, plainTable(table), column, func(data *ovsdb.Snapshot, _ *ovsdb.Row, member ovsdb.UUID) bool {
		return isOurs(data.Row(memberTable, member))
	})
}

// nameless is the rows of a table that are known by their content, and so are replaced rather than changed.
type nameless struct{ rows *rows.Owned[string] }

func (c *controller) ownByContent(table string) nameless {
	return nameless{rows.Own(c.sink, plainTable(table), func(row *ovsdb.Row) (string, bool) { return externalIDs.Of(row).Get(contentKey), isOurs(row) })}
}

func (n nameless) want(r *derive.Run, owner objects.Key, columns ...ovsdb.Field) ovsdb.UUID {
	return n.wantFor(r, owner, "", columns...)
}

// wantFor also records which of the owner's rules the row is for.
func (n nameless) wantFor(r *derive.Run, owner objects.Key, rule string, columns ...ovsdb.Field) ovsdb.UUID {
	ids := ownedBy(owner)
	if rule != "" {
		ids[objects.RuleKey] = rule
	}
	ids[contentKey] = contentHash(ids[ownerKey], rule, columns)
	n.rows.Want(r, ids[contentKey], append(columns, externalIDs.Is(ids))...)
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
		return isOurs(row) && slices.Contains(keys, key)
	}
}
