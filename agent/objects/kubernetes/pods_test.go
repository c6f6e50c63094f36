package kubernetes

import (
	"fmt"
	"testing"

	"kiln/agent/objects"
)

func TestALauncherIsItsMachinesUnlessItRunsOnItsOwnPort(t *testing.T) {
	const allocated = `"ovn.kubernetes.io/allocated": "true"`
	for _, each := range []struct{ annotations, owner, want string }{
		{"", "vm", "vm"},
		{allocated + `, "ovn.kubernetes.io/virtualmachine": "other"`, "vm", "vm"},
		{allocated, "vm", ""},
		{`"kiln/machine": "forged"`, "a/b", ""},
	} {
		text := fmt.Sprintf(`{"metadata": {"name": "launcher", "annotations": {%s},
			"ownerReferences": [{"kind": "VirtualMachineInstance", "name": %q, "uid": "1"}]}}`, each.annotations, each.owner)
		if got := readWire([]byte(text)).item(objects.KindPod, "").Annotations[objects.AnnotationMachine]; got != each.want {
			t.Errorf("%+v: its machine is %q", each, got)
		}
	}
}
