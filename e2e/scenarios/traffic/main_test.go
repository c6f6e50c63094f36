// Package traffic runs the ways into and out of a cluster: Services, egress, underlays and links.
package traffic

import (
	"testing"

	"kiln/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
