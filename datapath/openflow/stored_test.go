package openflow

import (
	"encoding/hex"
	"testing"
)

// The groups that a bridge stores across an upgrade carry ids that follow from this spelling, so it may never change.
func TestAGroupIsSpeltAsInTheFirstRelease(t *testing.T) {
	const buckets = "001800080000000000160008000000070000000800640000"
	const method = "ffff00280000154d000000010000000064705f686173680000000000000000000000000000000000"
	const want = "7b" + buckets + "20" + method + "7d" // in braces, with a space between
	group := Select([]Bucket{{Weight: 100, Actions: Actions(nil).Group(7)}})
	got := hex.EncodeToString([]byte(group.Spelling()))
	if got != want {
		t.Errorf("the spelling is\n%s, want\n%s", got, want)
	}
}
