package raft

import (
	"bytes"
	"encoding/gob"
	json "github.com/go-json-experiment/json/v1"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"kiln/ovsdb"
	"kiln/ovsdb/store"
)

// Members of two releases talk during an upgrade, so these are version 1 of the protocol for good.

type releasedRequest struct {
	Number, Session                          uint64
	Kind                                     uint8
	LockScope, Limited, Role, Lock, Database string
	Text                                     [][]byte
	WantsResult                              bool
	Waited                                   int64
	Payload                                  []byte
}

type releasedLinkMessage struct {
	Requests []releasedRequest
	CaughtUp bool
}

func TestALinkCarriesWhatTheFirstReleaseDid(t *testing.T) {
	want := releasedLinkMessage{CaughtUp: true}
	sent := linkMessage{CaughtUp: true}
	for i, kind := range []store.RequestKind{store.Transact, store.Lock, store.Steal, store.Unlock, store.Convert, store.Replace} {
		want.Requests = append(want.Requests, releasedRequest{
			Number: 7, Session: 8, Kind: uint8(i + 1), LockScope: "a", Limited: "b", Role: "c", Lock: "d", Database: "e",
			Text: [][]byte{[]byte("{}")}, WantsResult: true, Waited: 1e9, Payload: []byte("f"),
		})
		sent.Requests = append(sent.Requests, store.Request{
			Number: 7, Session: 8, Kind: kind, LockScope: "a", Limited: "b", Role: "c", Lock: "d", Database: "e",
			Text: []jsontext.Value{jsontext.Value("{}")}, WantsResult: true, Waited: time.Second, Payload: []byte("f"),
		})
	}
	var wire bytes.Buffer
	var got releasedLinkMessage
	if err := gob.NewEncoder(&wire).Encode(sent); err != nil {
		t.Fatal(err)
	}
	if err := gob.NewDecoder(&wire).Decode(&got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func expectJSON[T any](t *testing.T, value T, want string) {
	t.Helper()
	got, err := json.Marshal(value)
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestGreetingsAndOrdersAreThoseOfTheFirstRelease(t *testing.T) {
	const uuid = `"01000000-0000-0000-0000-000000000000"`
	id := ovsdb.UUID{1}
	expectJSON(t, greeting{Protocol: protocolVersion, Name: "a", ServerID: id, ClusterID: id, Purpose: forLink, Link: id, Refusal: "no"},
		`{"protocol":1,"name":"a","serverID":`+uuid+`,"clusterID":`+uuid+`,"purpose":"link","link":`+uuid+`,"refusal":"no"}`)
	expectJSON(t, []purpose{forRaft, forLink, forProbe, forAdmin}, `["raft","link","probe","admin"]`)
	expectJSON(t, []verb{verbState, verbJoin, verbAdmit, verbRemove, verbTransfer}, `["state","join","admit","remove","transfer"]`)
	expectJSON(t, order{Verb: verbAdmit, Name: "a", Address: "b"}, `{"verb":"admit","name":"a","address":"b"}`)
	state := &MemberState{Name: "a", ServerID: id, ClusterID: id, Schemas: map[string]string{"x": "1"}, Problem: "p"}
	expectJSON(t, receipt{Error: "e", State: state, Disowns: true},
		`{"error":"e","state":{"name":"a","address":"","serverID":`+uuid+`,"role":"","voter":false,"connected":false,"clusterID":`+uuid+
			`,"term":0,"firstIndex":0,"lastIndex":0,"commitIndex":0,"appliedIndex":0,"lag":0,"lastContactMs":0,`+
			`"schemas":{"x":"1"},"problem":"p"},"disowns":true}`)
}
