package chassis

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A process that is no chassis has no row. So it is asked, together with all others of
// its kind, in the external_ids of SB_Global, and each adds an answer under a key of its own.

func globalOf(south ovsdb.Conn) sb.SBGlobal {
	view := south.View()
	if view.Current {
		for row := range sb.SBGlobalTable.All(view.Data) {
			return row
		}
	}
	return sb.SBGlobal{}
}

// AskCentre puts a question to the processes that are no chassis. It gathers answers until isEnough holds, or patience ends.
func AskCentre[T any](ctx context.Context, south ovsdb.Conn, topic Topic, patience time.Duration, isEnough func([]T) bool) ([]T, error) {
	const poll = 20 * time.Millisecond
	global := globalOf(south)
	id := rand.Text()
	if global.Row == nil {
		return nil, nil
	}
	err := south.Transact(ctx, SetID(global.Row, questionPrefix+id, string(topic)))
	if err != nil {
		return nil, fmt.Errorf("the central hosts can be asked only with full rights on a working Southbound: %w", err)
	}
	var answers []T
	seen := map[string]bool{}
	cleanup := []ovsdb.Op{SetID(global.Row, questionPrefix+id, "")}
	for giveUp := time.Now().Add(patience); !isEnough(answers) && time.Now().Before(giveUp) && wait.Pause(ctx, poll); {
		for key, text := range globalOf(south).ExternalIDs().All() {
			if seen[key] || !strings.HasPrefix(key, answerPrefix+id) {
				continue
			}
			seen[key] = true
			cleanup = append(cleanup, SetID(global.Row, key, ""))
			answer := Unpack[T](text)
			if answer.Err == nil {
				answers = append(answers, answer.Value)
			}
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	_ = south.Transact(ctx, cleanup...) // or those that answer do
	return answers, nil
}

// AnswerCentre serves AskCentre until ctx ends, unless the process is asked as a chassis.
func AnswerCentre(ctx context.Context, open ovsdb.Opener, isChassis func() bool, answer func(context.Context, Topic) (any, error)) {
	const poll, patience = 200 * time.Millisecond, 5 * time.Second
	south := open(ovsdb.Subscription{Database: sb.Name, Tables: []string{sb.SBGlobalTable.Name}})
	self := rand.Text()
	defer south.Close()
	for seen := map[string]time.Time{}; wait.Pause(ctx, poll); {
		global := globalOf(south)
		present := map[string]time.Time{}
		var ops []ovsdb.Op
		for key, topic := range global.ExternalIDs().All() {
			id, isQuestion := strings.CutPrefix(key, questionPrefix)
			if !isQuestion && !strings.HasPrefix(key, answerPrefix) {
				continue
			}
			since, isSeen := seen[key]
			if !isSeen {
				since = time.Now()
			}
			present[key] = since
			if time.Since(since) > answerLifetime {
				ops = append(ops, SetID(global.Row, key, ""))
			} else if isQuestion && !isSeen && !isChassis() {
				reply := SetID(global.Row, answerPrefix+id+"-"+self, Pack(answer(ctx, Topic(topic))))
				ops = append(ops, reply.If(sb.SBGlobalTable.ExternalIDs.Includes(key, topic)))
			}
		}
		seen = present
		if len(ops) > 0 {
			writing, cancel := context.WithTimeout(ctx, patience)
			_ = south.Transact(writing, ops...) // the asker says whom it has not heard
			cancel()
		}
	}
}
