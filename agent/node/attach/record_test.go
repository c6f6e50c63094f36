package attach

import (
	"testing"

	"kiln/agent/objects"
)

// Open vSwitch's database keeps a record across upgrades.
func TestARecordIsSpeltAsInTheFirstRelease(t *testing.T) {
	const want = `{"namespace":"ns","name":"web","uid":"1","labels":{"app":"web"},"annotations":{"a":"b"}}`
	meta := objects.Meta{
		Namespace: "ns", Name: "web", UID: "1", Labels: map[string]string{"app": "web"}, Annotations: map[string]string{"a": "b"},
	}
	if got := recordOf(&objects.Pod{Meta: meta}).String(); got != want || recordKey != "kiln/record" {
		t.Errorf("%s is %s, want %s", recordKey, got, want)
	}
}
