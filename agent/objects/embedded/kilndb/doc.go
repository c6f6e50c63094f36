// Package kilndb is the database in which the embedded store keeps its objects:
// its schema, and a typed view of each table. Both come from kiln.schema.
package kilndb

//go:generate go run kiln/ovsdb/declare/viewgen kiln.schema
