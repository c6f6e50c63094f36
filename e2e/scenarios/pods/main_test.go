// Package pods runs Pods, Subnets and policies with real packets, from files and from Kubernetes.
package pods

import (
	"testing"

	"kiln/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
