// Package ovsdb is the data model of RFC 7047: schemas, values, rows and
// transactions. It does no I/O.
//
// Everything here is immutable. [Execute] takes a [Snapshot] and returns
// another that shares all that did not change, so a reader never blocks a
// writer, and [Changes] between any two costs as much as they differ. That holds
// within a large set or map too: see [Difference].
//
// Roles reach a database, in this process or in another, through an [Opener].
package ovsdb
