// Package nb is the Northbound database, which holds the logical network as
// its users want it: its schema, and a typed view of each table. Both come
// from nb.schema.
package nb

//go:generate go run kiln/ovsdb/declare/viewgen nb.schema
