package chassis

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"io"
	"slices"
	"strings"
	"time"

	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A question and its answer travel in the external_ids of the Chassis_Private row,
// which only that chassis follows. So a node needs no open port, and who may ask
// is who may write the Southbound.
const (
	questionPrefix, answerPrefix = "kiln-ask-", "kiln-answer-"
	// answerLifetime is how long an answer stays that nobody has taken away.
	answerLifetime = time.Minute
	largestAnswer  = 256 << 20
)

// Topic is what a node can be asked for.
type Topic string

// The topics.
const (
	TopicStatus    Topic = "status"
	TopicSummary   Topic = "summary"
	TopicDiagnosis Topic = "diagnosis"
	TopicFlows     Topic = "flows"
)

// ErrSilent is the Answer of a chassis that gave none.
var ErrSilent = errors.New("its agent does not answer")

// Answer is what one chassis said.
type Answer[T any] struct {
	Value   T      `json:"value"`
	Refusal string `json:"refusal,omitempty"`
	Err     error  `json:"-"`
}

// Pack gives an answer the form in which it travels.
func Pack(value any, refusal error) string {
	answer := Answer[any]{Value: value}
	if refusal != nil {
		answer = Answer[any]{Refusal: refusal.Error()}
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_ = errors.Join(json.NewEncoder(w).Encode(answer), w.Close()) // the asker reports what it cannot read
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

// Unpack is the reverse of Pack.
func Unpack[T any](text string) (a Answer[T]) {
	r, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(r, largestAnswer)).Decode(&a)
	}
	if err != nil {
		a.Err = fmt.Errorf("its answer cannot be read: %w", err)
	} else if a.Refusal != "" {
		a.Err = errors.New(a.Refusal)
	}
	return a
}

// Ask puts a question to some chassis, and returns an Answer for each when all have given theirs or patience ends.
// It waits on while answers keep coming, as those of a large cluster queue in the database.
func Ask[T any](ctx context.Context, south ovsdb.Conn, topic Topic, patience time.Duration, names ...string) (map[string]Answer[T], error) {
	const poll, lull, mostOvertime = 20 * time.Millisecond, 2 * time.Second, 30 * time.Second
	id, answers, waiting := rand.Text(), map[string]Answer[T]{}, map[string]ovsdb.UUID{}
	for _, name := range names {
		answers[name] = Answer[T]{Err: ErrSilent}
	}
	var questions, cleanup []ovsdb.Op
	for row := range sb.ChassisPrivateTable.All(south.View().Data) {
		if _, isAsked := answers[row.Name()]; isAsked {
			waiting[row.Name()] = row.UUID()
			questions = append(questions, SetID(row.Row, questionPrefix+id, string(topic)))
			cleanup = append(cleanup, SetID(row.Row, questionPrefix+id, ""), SetID(row.Row, answerPrefix+id, ""))
		}
	}
	if err := south.Transact(ctx, questions...); err != nil {
		return nil, fmt.Errorf("other nodes can be asked only with full rights on a working Southbound: %w", err)
	}
	start := time.Now()
	var lastAnswer time.Time
	isPatient := func() bool {
		overtime := time.Since(start) - patience
		return overtime < 0 || overtime < mostOvertime && time.Since(lastAnswer) < lull
	}
	for len(waiting) > 0 && isPatient() && wait.Pause(ctx, poll) {
		data := south.View().Data
		for name, row := range waiting {
			if text, ok := (sb.ChassisPrivate{Row: data.Row(sb.ChassisPrivateTable.Table.Name, row)}).ExternalIDs().
				Lookup(answerPrefix + id); ok {
				answers[name] = Unpack[T](text)
				delete(waiting, name)
				lastAnswer = time.Now()
			}
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	_ = south.Transact(ctx, cleanup...) // or the nodes do
	return answers, nil
}

// AskOne is Ask for one chassis, which Find looks up.
func AskOne[T any](ctx context.Context, south ovsdb.Conn, topic Topic, patience time.Duration, name string) (value T, err error) {
	c, err := Find(south.View().Data, name)
	if err != nil {
		return value, err
	} else if !RunsKiln(c) {
		return value, fmt.Errorf("the chassis %s does not run kiln, or an older one", c.Name())
	}
	answers, err := Ask[T](ctx, south, topic, patience, c.Name())
	if a := answers[c.Name()]; a.Err != nil {
		err = fmt.Errorf("the chassis %s: %w", c.Name(), a.Err)
	}
	return answers[c.Name()].Value, err
}

// AnswerQuestions serves those to one chassis until ctx ends, unless its row may be another host's.
func AnswerQuestions(ctx context.Context, south ovsdb.Conn, name string, isContested func() bool,
	answer func(context.Context, Topic) (any, error),
) {
	const poll = 200 * time.Millisecond
	for given := map[string]time.Time{}; wait.Pause(ctx, poll); {
		view := south.View()
		if !view.Current || isContested() {
			continue
		}
		var ops []ovsdb.Op
		recent := map[string]time.Time{}
		for row := range sb.ChassisPrivateTable.All(view.Data) {
			if row.Name() != name {
				continue
			}
			for key, value := range row.ExternalIDs().All() {
				if id, isQuestion := strings.CutPrefix(key, questionPrefix); isQuestion {
					asked := []ovsdb.Condition{sb.ChassisPrivateTable.ExternalIDs.Includes(key, value)}
					ops = slices.Concat(ops, []ovsdb.Op{
						SetID(row.Row, answerPrefix+id, Pack(answer(ctx, Topic(value)))).If(asked...), SetID(row.Row, key, ""),
					})
					recent[answerPrefix+id] = time.Now()
				} else if time.Since(given[key]) < answerLifetime {
					recent[key] = given[key]
				} else if strings.HasPrefix(key, answerPrefix) {
					ops = append(ops, SetID(row.Row, key, ""))
				}
			}
		}
		given = recent
		if len(ops) > 0 {
			_ = south.Transact(ctx, ops...) // the question stays, for the next try
		}
	}
}
