// Package logical runs OVN's switches, routers and chassis with real packets, beside stock OVN.
package logical

import (
	"testing"

	"kiln/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
