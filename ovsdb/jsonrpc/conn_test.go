package jsonrpc

import (
	"bytes"
	"context"
	"errors"
	json "github.com/go-json-experiment/json/v1"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// readerConn is a connection whose peer has already said all that it will.
type readerConn struct {
	net.Conn
	input io.Reader
}

func (c readerConn) Read(p []byte) (int, error) { return c.input.Read(p) }

type choppedReader struct {
	text []byte
	size func() int
}

func (r *choppedReader) Read(p []byte) (int, error) {
	if len(r.text) == 0 {
		return 0, io.EOF
	}
	n := copy(p, r.text[:min(r.size(), len(r.text))])
	r.text = r.text[n:]
	return n, nil
}

func TestMessagesSurviveAnySplitOfTheStream(t *testing.T) {
	pieces := []string{`\`, `"`, `{`, `]`, `u0000`, "\x01", "é", strings.Repeat("x", 5000)}
	rapid.Check(t, func(t *rapid.T) {
		var stream []byte
		var sent []string
		for range rapid.IntRange(1, 8).Draw(t, "messages") {
			param, _ := json.Marshal(strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "text"), ""))
			sent = append(sent, string(param))
			stream = append(stream, `{"id":[1], "method":"m","params":[ {"a":[]}, `+string(param)+`]}`...)
			stream = append(stream, rapid.SampledFrom([]string{"", "\n", " \r\n"}).Draw(t, "gap")...)
		}
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{1, 2, 7, 3000, 1 << 20}), 1, 5).Draw(t, "sizes")
		reads := 0
		conn := NewConn(readerConn{input: &choppedReader{stream, func() int { reads++; return sizes[reads%len(sizes)] }}}, 1<<20)

		var got []*Message
		for range sent {
			m, err := conn.Read()
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, m)
		}
		if _, err := conn.Read(); !errors.Is(err, io.EOF) {
			t.Fatalf("at the end: %v", err)
		}
		for i, m := range got {
			if string(m.ID) != "[1]" || m.Method != "m" || string(m.Params[0]) != `{"a":[]}` || string(m.Params[1]) != sent[i] {
				t.Fatalf("message %d is %+v", i, m)
			}
		}
	})
}

func TestLimitsAndMalformedInput(t *testing.T) {
	const maxSize = 10000
	request := func(params string) string { return `{"id":1,"method":"m","params":[` + params + `]}` }
	nested := func(n int) string { return request(strings.Repeat("[", n-2) + strings.Repeat("]", n-2)) }
	sized := func(n int) string { return request(`"` + strings.Repeat("x", n-len(request(`""`))) + `"`) }
	for text, want := range map[string]string{
		nested(maxDepth):                        "",
		nested(maxDepth + 1):                    "nests",
		sized(maxSize):                          "",
		sized(maxSize + 1):                      "longer",
		request(`"\\u0000"`):                    "",
		request(`"\u0000"`):                     `\u0000`,
		request("\"\xff\""):                     "UTF-8",
		request(`1 2`):                          "invalid character",
		`{"id":1,"method":"m","params":null}`:   "",
		`{"id":1,"method":"m","params":{}}`:     "not an array",
		`{"id":1,"method":7,"params":[]}`:       "not a string",
		`{"id":1,"method":"m","jsonrpc":"2.0"}`: "unexpected member",
		`{"id":1,"method":"m","result":1}`:      "has a result",
		`{"id":1,"result":1,"error":null}`:      "",
		`{"id":1,"result":1,"error":"e"}`:       "neither",
		`{}`:                                    "neither",
		`{"id":]`:                               "invalid character",
		`{garbage`:                              "invalid character",
		"GET / HTTP/1.1\r\n":                    "not a JSON object",
	} {
		_, err := NewConn(readerConn{input: iotest.OneByteReader(strings.NewReader(text))}, maxSize).Read()
		if want == "" && err != nil || want != "" && (!errors.Is(err, ErrProtocol) || !strings.Contains(err.Error(), want)) {
			t.Errorf("%.60q: got error %v, want %q", text, err, want)
		}
	}
	if _, err := NewConn(readerConn{input: strings.NewReader(`{"id"`)}, maxSize).Read(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("half a message: %v", err)
	}
}

func TestRepliesAndErrorsRoundTrip(t *testing.T) {
	a, b := net.Pipe()
	sender, receiver := NewConn(a, 1<<20), NewConn(b, 1<<20)
	long := AppendString(nil, strings.Repeat("x", 3*chunkSize))
	reasons := []Error{{Name: "canceled"}, {Name: "syntax error", Details: `a "b"`}}
	go func() {
		defer sender.Close()
		_ = sender.Reply([]byte("1"), Array(long, []byte("2"))...)
		for _, reason := range reasons {
			_ = sender.Refuse([]byte("2"), &reason)
		}
	}()
	if m, err := receiver.Read(); err != nil || !bytes.Equal(m.Result, []byte("["+string(long)+",2]")) {
		t.Fatalf("long reply: %v", err)
	}
	for _, want := range reasons {
		if m, err := receiver.Read(); err != nil || *m.Error != want {
			t.Errorf("got %+v, %v; want %v", m, err, want)
		}
	}
}

func TestKeepAlive(t *testing.T) {
	for name, answers := range map[string]bool{"live peer is kept": true, "peer that does not even read is dropped": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a, b := net.Pipe()
				conn := NewConn(a, 100)
				go answerEchoes(conn)
				if answers {
					go answerEchoes(NewConn(b, 100))
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				err := conn.KeepAlive(ctx, 5*time.Second, func() time.Duration { return 10 * time.Second })
				if (err == nil) != answers {
					t.Errorf("KeepAlive returned %v", err)
				}
			})
		})
	}
}

func answerEchoes(conn *Conn) {
	for {
		m, err := conn.Read()
		if err != nil || m.Method == "echo" && conn.Reply(m.ID, Array(m.Params...)...) != nil {
			return
		}
	}
}
