package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"k8s.io/client-go/rest"

	"kiln/agent/objects"
	"kiln/agent/objects/kubernetes"
)

// A cluster stands for an API server, so that a test can age a Ticket. The scenarios of e2e/chart have a real one.
type cluster struct {
	t       *testing.T
	api     *kubernetes.Client
	central *Server

	mu      sync.Mutex
	tickets map[string]ticket
	version int
	runs    int
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, tickets: map[string]ticket{}}
	mock := httptest.NewServer(c)
	t.Cleanup(mock.Close)
	var err error
	c.api, err = kubernetes.NewClient(&rest.Config{Host: mock.URL})
	if err != nil {
		t.Fatal(err)
	}
	c.central = c.server("")
	return c
}

func (c *cluster) server(node string) *Server {
	return NewServer(Config{
		Log: slog.New(slog.DiscardHandler), API: c.api, Home: "kiln", Node: node, View: func() objects.View { return objects.View{} },
		Run: func(_ context.Context, r Request, stdout, stderr io.Writer) error {
			c.mu.Lock()
			c.runs++
			c.mu.Unlock()
			fmt.Fprint(stdout, strings.Repeat(strings.Join(r.Args, ""), 50_000))
			fmt.Fprint(stderr, "done")
			return ExitStatus(3)
		},
	})
}

func (c *cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.Contains(r.URL.Path, "/proxy/") {
		r.URL.Path = route
		c.central.ServeHTTP(w, r)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	t, exists := c.tickets[r.URL.Path]
	switch {
	case r.Method == http.MethodPatch:
		if !exists {
			t.Metadata.Created = time.Now()
		}
		_ = json.Unmarshal(body, &t)
		c.version++
		t.Metadata.Version = fmt.Sprint("v", c.version)
		c.tickets[r.URL.Path] = t
	case !exists:
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodGet:
		_ = json.MarshalWrite(w, t)
	case !bytes.Contains(body, []byte(`"`+t.Metadata.Version+`"`)):
		w.WriteHeader(http.StatusConflict)
	default:
		delete(c.tickets, r.URL.Path)
	}
}

// prepare returns a request as it is sent, and writes a Ticket for it.
func (c *cluster) prepare(r Request, key ticketKey, change func(*ticket)) []byte {
	private, _ := keyKind().GenerateKey()
	r.Key = private.PublicKey().Bytes()
	body, _ := json.Marshal(r)
	t := ticket{Digest: digestOf(body)}
	t.Metadata.Created = time.Now()
	change(&t)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tickets[key.path()] = t
	return body
}

func isServed(s *Server, body []byte) bool {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequest(http.MethodPost, route, bytes.NewReader(body)))
	return w.Code == http.StatusOK
}

func TestOnlyItsOwnTicketLetsARequestRunAndOnlyOnce(t *testing.T) {
	status, statusKey := Request{Command: "status"}, ticketKey{"kiln", "status"}
	capture := Request{Command: Capture, Args: []string{"red/web"}, Node: "a"}
	port := Request{Command: CapturePort, Args: []string{"x"}, Node: "a"}
	asIs := func(*ticket) {}
	aged := func(t *ticket) { t.Metadata.Created = time.Now().Add(-70 * time.Second) }
	for name, test := range map[string]struct {
		node    string
		request Request
		key     ticketKey
		change  func(*ticket)
		runs    bool
	}{
		"its own":                {"", status, statusKey, asIs, true},
		"its own, on a Node":     {"a", status, statusKey, asIs, true},
		"another command's":      {"", Request{Command: "nbctl"}, statusKey, asIs, false},
		"another namespace's":    {"", status, ticketKey{"red", "status"}, asIs, false},
		"another request's":      {"", status, statusKey, func(t *ticket) { t.Digest = digestOf(nil) }, false},
		"an old one":             {"", status, statusKey, aged, false},
		"one with a finalizer":   {"", status, statusKey, func(t *ticket) { t.Metadata.Deleted = time.Now() }, false},
		"the Pod's namespace":    {"a", capture, ticketKey{"red", Capture}, asIs, true},
		"not the Pod's":          {"a", capture, ticketKey{"blue", Capture}, asIs, false},
		"for another Node":       {"b", capture, ticketKey{"red", Capture}, asIs, false},
		"a port, by a tenant's":  {"a", port, ticketKey{"red", CapturePort}, asIs, false},
		"with a flag for a file": {"", Request{Command: "status", Flags: map[string]string{"config": "x"}}, statusKey, asIs, false},
	} {
		c := newCluster(t)
		server, body := c.server(test.node), c.prepare(test.request, test.key, test.change)
		if isServed(server, body) != test.runs || (c.runs == 1) != test.runs {
			t.Errorf("%s: it ran %d times", name, c.runs)
		}
		if isServed(server, body) {
			t.Errorf("%s: it ran a second time", name)
		}
	}
}

func TestClientsThatShareATicketEachRunOnce(t *testing.T) {
	c := newCluster(t)
	c.prepare(Request{}, ticketKey{"kiln", "nbctl"}, func(t *ticket) { t.Metadata.Created = time.Now().Add(-time.Hour) })
	const clients = 10
	var all sync.WaitGroup
	for i := range clients {
		all.Go(func() {
			var stdout, stderr strings.Builder
			word := fmt.Sprint("word", i)
			err := (&Client{api: c.api, home: "kiln"}).Run(t.Context(), Request{Command: "nbctl", Args: []string{word}}, &stdout, &stderr)
			if !errors.Is(err, ExitStatus(3)) || stdout.String() != strings.Repeat(word, 50_000) || stderr.String() != "done" {
				t.Errorf("got %v, %d bytes and %q", err, stdout.Len(), stderr.String())
			}
		})
	}
	all.Wait()
	if c.runs != clients {
		t.Errorf("%d clients made %d runs", clients, c.runs)
	}
}

func TestOneRightCannotTakeTheSlotsOfAnother(t *testing.T) {
	s := NewServer(Config{})
	red := ticketKey{"red", Capture}
	for range usual {
		if err := s.takeSlot(red); err != nil {
			t.Fatal(err)
		}
	}
	if s.takeSlot(red) == nil || s.takeSlot(ticketKey{"blue", Capture}) != nil || s.takeSlot(ticketKey{"kiln", "status"}) != nil {
		t.Error("expected only red to be refused")
	}
	s.freeSlot(red)
	if err := s.takeSlot(red); err != nil {
		t.Error(err)
	}
}

func TestACaptureIsSlowedOnlyAboveItsRate(t *testing.T) {
	var got, warnings bytes.Buffer
	w := newThrottle(t.Context(), &got, &warnings)
	start := time.Now()
	if _, err := w.Write(make([]byte, captureRate/2)); err != nil || warnings.Len() > 0 {
		t.Errorf("below the rate there is %v and %q", err, warnings.String())
	}
	_, _ = w.Write(make([]byte, captureRate))
	if got.Len() != captureRate*3/2 || time.Since(start) < 400*time.Millisecond {
		t.Errorf("%d bytes have passed in %v", got.Len(), time.Since(start))
	}
}

func TestAnAnswerIsSealedAndKnowsItsEnd(t *testing.T) {
	key, _ := keyKind().GenerateKey()
	other, _ := keyKind().GenerateKey()
	w := httptest.NewRecorder()
	out, _ := newAnswer(w, key.PublicKey().Bytes())
	if err := errors.Join(out.begin(), out.send(frameOutput, []byte("a packet")), out.send(frameExit, []byte{0})); err != nil {
		t.Fatal(err)
	}
	whole := w.Body.Bytes()
	var got strings.Builder
	if err := readAnswer(bytes.NewReader(whole), key, &got, io.Discard); err != nil || got.String() != "a packet" {
		t.Errorf("got %q and %v", got.String(), err)
	}
	if bytes.Contains(whole, []byte("a packet")) || readAnswer(bytes.NewReader(whole), other, io.Discard, io.Discard) == nil {
		t.Error("another can read it")
	}
	for size := range whole {
		if readAnswer(bytes.NewReader(whole[:size]), key, io.Discard, io.Discard) == nil {
			t.Errorf("%d of %d bytes pass for the whole", size, len(whole))
		}
	}
}

func TestNoGlobalOptionOfADatabaseToolNamesAFileOrARemote(t *testing.T) {
	for given, want := range map[string]string{
		"show":                                   "-- show",
		"--may-exist --wait=hv ls-add a":         "--wait=hv -- --may-exist ls-add a",
		"-f json --columns=name list a":          "-f json -- --columns=name list a",
		"--log-file=x --bare --db=unix:x show":   "--bare -- --log-file=x --db=unix:x show",
		"--timeout 5 -- ls-add a -- ls-add --db": "--timeout 5 -- -- ls-add a -- ls-add --db",
		"--det -p x show":                        "-- --det -p x show",
	} {
		if got := strings.Join(withHarmlessOptions(strings.Fields(given)), " "); got != want {
			t.Errorf("%s becomes %s, not %s", given, got, want)
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(`{"command": "trace", "flags": {"via": "--nb=x"}, "args": ["--config=x", "b"]}`)
	f.Add(`{"command": "capture", "args": ["../kiln/a"]}`)
	f.Add(`{"command": "capture", "args": ["red/web"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var r Request
		if json.Unmarshal([]byte(text), &r) != nil || r.Check() != nil {
			return
		}
		if path := r.ticket("kiln").path(); strings.Count(path, "/") != 7 || strings.Contains(path, "..") {
			t.Errorf("its Ticket is %s", path)
		}
		line := r.commandLine("dir")
		for _, word := range line[:slices.Index(line, "--")] {
			flag, _, _ := strings.Cut(word, "=")
			name, isFlag := strings.CutPrefix(flag, "--")
			if isFlag && word != "--run-dir=dir" && !slices.Contains(commands[r.Command].flags, name) {
				t.Errorf("it has %s", word)
			}
		}
	})
}
