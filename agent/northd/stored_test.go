package northd

import "testing"

// Stored rows carry UUIDs that follow from these spellings, so they may never change.
func TestKeysAreSpeltAsInTheFirstRelease(t *testing.T) {
	neighbor := neighborKey{port: `lrp"0`, ip: "10.0.0.1"}
	if neighbor.Spelling() != `derive.Pair[string,string]{Left:"lrp\"0", Right:"10.0.0.1"}` {
		t.Errorf("a neighbour is spelt %s", neighbor.Spelling())
	}
	backend := monitorKey{port: "web", ip: "fd00::1", protocol: "tcp", number: 8080}
	if backend.Spelling() != `northd.monitorKey{port:"web", ip:"fd00::1", protocol:"tcp", number:8080}` {
		t.Errorf("a monitor is spelt %s", backend.Spelling())
	}
}
