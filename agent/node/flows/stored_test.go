package flows

import (
	"testing"

	"kiln/agent/derive/rows"
	"kiln/ovsdb"
)

// The flows that a bridge stores across an upgrade carry ids that follow from these spellings, so they may never change.
func TestKeysAreSpeltAsInTheFirstRelease(t *testing.T) {
	flow := ovsdb.UUID{0: 1, 1: 0xab, 15: 0xff}
	product := conjunctionKey{flow: flow, datapath: ovsdb.UUID{2}, position: 12}
	for key, want := range map[rows.Speller]string{
		meterKey{name: "acl-log"}: "{acl-log [0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0]}",
		meterKey{flow: flow}:      "{ [1 171 0 0 0 0 0 0 0 0 0 0 0 0 0 255]}",
		product:                   "{[1 171 0 0 0 0 0 0 0 0 0 0 0 0 0 255] [2 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0] 12}",
	} {
		if key.Spelling() != want {
			t.Errorf("a %T is spelt %s, want %s", key, key.Spelling(), want)
		}
	}
}
