package pods

import (
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestAPodWaitsForItsRARP(t *testing.T) { fixture.InBothModes(t, checkAPodWaitsForItsRARP) }

func checkAPodWaitsForItsRARP(_ *testing.T, l *lab.Lab) {
	h := l.Cluster(fixture.DualStack(""), "solo")[0]
	const waits = `"ovn.kubernetes.io/activation_strategy": "rarp"`
	early, late, peer := h.Pod("ns/early", "", waits), h.Pod("ns/late", "", waits), h.Pod("ns/peer", "", "")
	peer.CannotReach(early)
	early.CannotReach(peer)
	arrive(early)
	peer.Reaches(early)
	peer.CannotReach(late)

	h.Agent.Stop()
	h.StartKiln()
	h.AwaitReady()
	peer.Reaches(early)
	peer.CannotReach(late)
	arrive(late)
	peer.Reaches(late)
}
