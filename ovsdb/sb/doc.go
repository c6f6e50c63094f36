// Package sb is the Southbound database, which holds the logical flows and
// their bindings to hosts: its schema, and a typed view of each table. Both
// come from sb.schema.
package sb

//go:generate go run kiln/ovsdb/declare/viewgen sb.schema
