package ui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/go-json-experiment/json"
)

// echo prints its command line.
func echo(_ context.Context, line []string, stdin io.Reader, stdout, _ io.Writer) error {
	fmt.Fprintf(stdout, "%q", line)
	_, err := io.Copy(stdout, stdin)
	return err
}

type client struct {
	*Server
	t      *testing.T
	origin string
}

func serve(t *testing.T) client {
	s, err := Listen(0, echo)
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := s.Serve(t.Context()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(serving.Wait)
	return client{Server: s, t: t, origin: "http://" + s.listener.Addr().String()}
}

type headers map[string]string

type received struct {
	status  int
	Session string `json:"session"`
	Output  string `json:"output"`
	Error   string `json:"error"`
}

func (c client) post(path, body string, with headers) (r received) {
	c.t.Helper()
	request, _ := http.NewRequestWithContext(c.t.Context(), http.MethodPost, c.origin+path, strings.NewReader(body))
	for name, value := range with {
		request.Header.Set(name, value)
	}
	request.Host = with["Host"]
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	r.status = response.StatusCode
	err = json.UnmarshalRead(response.Body, &r)
	if err != nil || len(response.Cookies()) > 0 {
		c.t.Fatalf("%s answers %d with cookies %v: %v", path, r.status, response.Cookies(), err)
	}
	return r
}

func tokenOf(link string) string {
	_, token, _ := strings.Cut(link, "#token=")
	return token
}

func (c client) offer(token string) received {
	return c.post("/api/session", fmt.Sprintf(`{"token": %q}`, token), nil)
}

func (c client) enter() headers {
	return headers{"Authorization": "Bearer " + c.offer(tokenOf(c.NewLink())).Session}
}

func TestATokenWorksOnce(t *testing.T) {
	c := serve(t)
	replaced := tokenOf(c.NewLink())
	token := tokenOf(c.NewLink())
	for i, try := range []struct {
		token string
		works bool
	}{{"", false}, {"wrong", false}, {replaced, false}, {token, true}, {token, false}, {"", false}} {
		if got := c.offer(try.token); (got.Session != "") != try.works {
			t.Errorf("try %d, with %q, gets %+v", i, try.token, got)
		}
	}
}

func TestOnlyASessionOfThisOriginIsAnswered(t *testing.T) {
	c := serve(t)
	if !strings.HasPrefix(c.origin, "http://127.0.0.1:") {
		t.Errorf("it listens on %s", c.origin)
	}
	session := c.enter()["Authorization"]
	for name, try := range map[string]struct {
		with headers
		want int
	}{
		"the page":           {headers{"Authorization": session, "Origin": c.origin}, 200},
		"a port from ssh":    {headers{"Authorization": session, "Origin": "http://localhost:8000", "Host": "localhost:8000"}, 200},
		"no session":         {headers{"Origin": c.origin}, 401},
		"an empty session":   {headers{"Authorization": "Bearer "}, 401},
		"a token as session": {headers{"Authorization": "Bearer " + tokenOf(c.NewLink())}, 401},
		"another server's":   {serve(t).enter(), 401},
		"another port":       {headers{"Authorization": session, "Origin": "http://127.0.0.1:1"}, 403},
		"another site":       {headers{"Authorization": session, "Origin": "https://example.com"}, 403},
		"a sandboxed frame":  {headers{"Authorization": session, "Origin": "null"}, 403},
		"another name":       {headers{"Authorization": session, "Origin": "http://example.com", "Host": "example.com"}, 403},
	} {
		for _, path := range []string{"/api/ping", "/api/inventory", "/api/run/status"} {
			if got := c.post(path, "{}", try.with); got.status != try.want {
				t.Errorf("%s gets %+v from %s, not %d", name, got, path, try.want)
			}
		}
	}
}

func TestOneBrowserTooManyEndsTheOldestSession(t *testing.T) {
	c := serve(t)
	oldest, second := c.enter(), c.enter()
	for range mostSessions - 1 {
		c.enter()
	}
	if a, b := c.post("/api/ping", "", oldest), c.post("/api/ping", "", second); a.status != 401 || b.status != 200 {
		t.Errorf("the oldest gets %d, and the second %d", a.status, b.status)
	}
}

func TestThePageRunsOnlyTheCommandsOfTheTable(t *testing.T) {
	c := serve(t)
	session := c.enter()
	for _, try := range []struct{ query, body, want string }{
		{"trace", `{"args": ["--sb=unix:x", "b c"]}`, `["trace" "--output=json" "--" "--sb=unix:x" "b c"]`},
		{"observe", `{"flags": {"rule": "a --follow"}}`, `["observe" "--output=json" "--rule=a --follow" "--"]`},
		{"plan", `{"input": "kind: Vpc"}`, `"--"]kind: Vpc`},
		{"apply", `{}`, `no command "apply"`},
		{"trace", `{"flags": {"config": "x"}}`, `no flag "config"`},
		{"status", `{"args": ["a"]}`, "at most 0 arguments"},
		{"trace", `{"input": "a"}`, "takes no input"},
		{"trace", `{"args": ["a\u0000"]}`, "NUL"},
		{"trace", `{"args": ["` + strings.Repeat("a", longestWord+1) + `"]}`, "longer than"},
		{"plan", `{"input": "` + strings.Repeat("a", mostQuestion) + `"}`, "at most 1 MiB"},
		{"trace", `{"arguments": []}`, "expected a question"},
	} {
		if got := c.post("/api/run/"+try.query, try.body, session); !strings.Contains(got.Output+got.Error, try.want) {
			t.Errorf("%s %.60s gets %.200v, not %s", try.query, try.body, got, try.want)
		}
	}
}

func TestCommandsAreBoundedInNumberAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := make(chan struct{}, 2*mostCommands)
		c := newCommands(func(ctx context.Context, _ []string, _ io.Reader, _, _ io.Writer) error {
			started <- struct{}{}
			<-ctx.Done()
			return ctx.Err()
		})
		var asking sync.WaitGroup
		for range cap(started) {
			asking.Go(func() {
				if got := c.ask(t.Context(), []string{"trace"}, ""); got.Error != "kiln trace has not ended within 2m0s" {
					t.Errorf("got %+v", got)
				}
			})
		}
		synctest.Wait()
		if len(started) != mostCommands {
			t.Errorf("%d commands run at once", len(started))
		}
		asking.Wait()
	})
}

func TestAFailedCommandKeepsItsOutputAndItsMessages(t *testing.T) {
	c := newCommands(func(_ context.Context, _ []string, _ io.Reader, stdout, stderr io.Writer) error {
		fmt.Fprint(stdout, "{}")
		fmt.Fprint(stderr, "kiln: faults found: 1\nkiln: \xff\n")
		return errors.New("exit status 1")
	})
	if got := c.ask(t.Context(), []string{"diagnose"}, ""); got != (answer{Output: "{}", Error: "faults found: 1\n\uFFFD"}) {
		t.Errorf("got %+v", got)
	}
}

// The policy would stop each of these in a browser, but only on the path that a test takes.
func TestThePagesOwnFilesMakeNoMarkupAndNameNoOtherSite(t *testing.T) {
	forbidden := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|eval\(|https?://[^/"]+`)
	harmless := []string{"http://127.0.0.1:9477", "http://www.w3.org"}
	files, _ := fs.Glob(embedded, "page/*.*")
	for _, file := range files {
		text, _ := embedded.ReadFile(file)
		for _, found := range forbidden.FindAllString(string(text), -1) {
			if !slices.Contains(harmless, found) {
				t.Errorf("%s has %s", file, found)
			}
		}
	}
}
