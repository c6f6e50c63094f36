package raft

import (
	"io"
	"testing"
)

func TestOnlyALargeMessageExcusesALeaderThatRuns(t *testing.T) {
	var s succession
	link := excusingWriter{io.Discard, &s}
	for _, size := range []int{1 << 20, 8 << 20} {
		if _, err := link.Write(make([]byte, size)); err != nil || s.excusesLeader() != (size == 8<<20) {
			t.Errorf("after %d bytes, the leader is excused: %v; %v", size, s.excusesLeader(), err)
		}
	}
	s.ended.Store(&leaderTerm{})
	if s.excusesLeader() {
		t.Error("a leader whose port is closed is excused")
	}
}
