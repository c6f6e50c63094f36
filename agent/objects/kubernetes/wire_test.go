package kubernetes

import (
	"testing"

	"kiln/agent/objects"
)

func TestAZoneLearnsAPodsAddressesFromItsStatusAlone(t *testing.T) {
	for status, want := range map[string]string{`{}`: "", `{"podIPs": [{"ip": "10.1.0.2"}, {"ip": "fd00::2"}]}`: "10.1.0.2,fd00::2"} {
		text := `{"metadata": {"annotations": {"kiln/addresses": "10.1.0.9"}}, "spec": {"nodeName": "b"}, "status": ` + status + `}`
		it := readWire([]byte(text)).item(objects.KindPod, "a")
		if got := it.Annotations[objects.AnnotationAddresses]; got != want || it.isIrrelevant != (want == "") {
			t.Errorf("%s gives %q; irrelevant: %v", status, got, it.isIrrelevant)
		}
	}
}
