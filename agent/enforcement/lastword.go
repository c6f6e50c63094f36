package enforcement

import (
	"time"

	"kiln/agent/objects"
	"kiln/ovsdb"
)

// A LastWord is what a host's mailbox tells a reader that does not ask the host.
type LastWord struct {
	Report
	// Exists is false for a host that has made no report.
	Exists bool
	// IsSilent means that it has missed a roll call. What its neighbours suspect does not count.
	IsSilent bool
}

// LastWordInRow reads a Chassis_Private row.
func LastWordInRow(row *ovsdb.Row) LastWord { return letterInRow(row).lastWord() }

// LastWordOnNode reads a zone's Node.
func LastWordOnNode(n *objects.Node) LastWord { return letterOnNode(n).lastWord() }

func (l letter) lastWord() LastWord {
	report := ParseReport(l.report)
	isAwaited := l.rollCall != "" && l.rollCall != report.RollCall
	return LastWord{Report: report, Exists: l.report != "", IsSilent: isAwaited && time.Since(l.calledAt()) > answerGrace}
}
