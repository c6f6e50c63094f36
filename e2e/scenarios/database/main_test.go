// Package database runs the databases as a cluster under faults, with their clients, certificates and stored data.
package database

import (
	"testing"

	"kiln/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
