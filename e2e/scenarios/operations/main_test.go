// Package operations runs what an operator does: diagnosis, traces, drains, packages and upgrades.
package operations

import (
	"testing"

	"kiln/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
