package cli

import (
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"kiln/agent"
	"kiln/agent/observe"
)

// observeWith runs the command against a process that gives a report.
func observeWith(t *testing.T, report observe.Report, flags string) (status int, output string) {
	dir := t.TempDir()
	listener, err := net.Listen("unix", filepath.Join(dir, agent.Socket))
	if err != nil {
		t.Fatal(err)
	}
	answer := func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(report) }
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(answer)}}
	server.Start()
	defer server.Close()
	var out strings.Builder
	status = Main(append([]string{"kiln", "observe", "--run-dir", dir}, strings.Fields(flags)...), &out, &out)
	return status, out.String()
}

func TestObserveNeverTakesSilenceForNoDrops(t *testing.T) {
	on, off := observe.Host{Name: "a", Scope: observe.OnlyDrops}, observe.Host{Name: "b", Scope: observe.Off}
	silent := []observe.Silence{{Host: "c", Cause: "it does not answer"}}
	for _, c := range []struct {
		hosts  []observe.Host
		silent []observe.Silence
		flags  string
		status int
		want   string
	}{
		{nil, silent, "", 1, "no host has answered"},
		{nil, silent, "-o json", 1, "nothing is known of c: it does not answer"},
		{[]observe.Host{on}, silent, "", 0, "nothing is known of c: it does not answer"},
		{[]observe.Host{on, off}, nil, "", 0, "observe is off on b"},
		{[]observe.Host{on, off}, nil, "--rules", 0, "a rule that is in use may show 0"},
		{[]observe.Host{off}, nil, "--rules", 1, "no rule is counted"},
	} {
		status, out := observeWith(t, observe.Report{Hosts: c.hosts, Silent: c.silent}, c.flags)
		if status != c.status || !strings.Contains(out, c.want) {
			t.Errorf("%+v: got %d and %q", c, status, out)
		}
	}
}
