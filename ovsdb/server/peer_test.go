package server_test

import (
	"context"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kiln/e2e/eventually"
	"kiln/e2e/stock"
	"kiln/ovsdb"
	"kiln/ovsdb/server"
	"kiln/ovsdb/store/storetest"
)

// serveKiln returns the socket of a server with one database.
func serveKiln(t *testing.T, schema *ovsdb.Schema) string {
	s, path := storetest.New(t, schema), filepath.Join(t.TempDir(), "db")
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		server.New(server.Config{Log: slog.New(slog.DiscardHandler), Store: s, Databases: []string{schema.Name}}).
			Serve(ctx, listener, server.Open)
	}()
	t.Cleanup(func() { cancel(); <-done })
	return path
}

func serveStock(t *testing.T, schema *ovsdb.Schema) string {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/schema", schema.JSON(), 0o600); err != nil {
		t.Fatal(err)
	}
	stock.Run(t, "ovsdb-tool", "create", dir+"/file", dir+"/schema")
	cmd := exec.CommandContext(t.Context(), stock.Program(t, "ovsdb-server"), dir+"/file", "--remote=punix:"+dir+"/db",
		"--unixctl="+dir+"/ctl")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return dir + "/db"
}

// A peer is a bare client that shares no code with the server.
type peer struct {
	t       *testing.T
	conn    net.Conn
	decoder *json.Decoder
	// notes are the notifications that came before the last reply.
	notes []message
}

type message struct {
	ID     any    `json:"id"`
	Method string `json:"method"`
	Params []any  `json:"params"`
	Result any    `json:"result"`
	Error  any    `json:"error"`
}

func dial(t *testing.T, path string) *peer {
	p := &peer{t: t}
	eventually.Succeeds(t, func() (err error) { p.conn, err = net.Dial("unix", path); return err })
	t.Cleanup(func() { p.conn.Close() })
	p.decoder = json.NewDecoder(p.conn)
	p.decoder.UseNumber()
	return p
}

func (p *peer) send(id, method, params string) {
	p.t.Helper()
	if _, err := fmt.Fprintf(p.conn, `{"id":%s,"method":%q,"params":[%s]}`, id, method, params); err != nil {
		p.t.Fatal(err)
	}
}

func (p *peer) next() (m message) {
	p.t.Helper()
	_ = p.conn.SetReadDeadline(time.Now().Add(eventually.Patience))
	if err := p.decoder.Decode(&m); err != nil {
		p.t.Fatal(err)
	}
	return m
}

func (p *peer) call(method, params string) message {
	p.t.Helper()
	p.send("0", method, params)
	for p.notes = nil; ; {
		m := p.next()
		if m.Method == "" {
			return m
		}
		p.notes = append(p.notes, m)
	}
}

// canonical leaves out what two right servers may differ in.
func canonical(value any) string {
	switch v := value.(type) {
	case message:
		return canonical([]any{v.Method, v.Params, v.Result, v.Error})
	case json.Number:
		if f, err := v.Float64(); err == nil && strings.ContainsAny(string(v), ".e") {
			return fmt.Sprint(f)
		}
	case []any:
		if len(v) == 2 && v[0] == "set" && len(v[1].([]any)) == 1 {
			return canonical(v[1].([]any)[0])
		}
		return "[" + strings.Join(canonicalEach(v), ",") + "]"
	case map[string]any:
		var members []string
		for name, member := range v {
			if name == "rows" {
				members = append(members, name+":"+strings.Join(slices.Sorted(slices.Values(canonicalEach(member.([]any)))), ","))
			} else if name != "details" && name != "syntax" && name != "_version" {
				members = append(members, name+":"+canonical(member))
			}
		}
		slices.Sort(members)
		return "{" + strings.Join(members, ",") + "}"
	}
	return fmt.Sprint(value)
}

func canonicalEach(values []any) (texts []string) {
	for _, v := range values {
		texts = append(texts, canonical(v))
	}
	return texts
}
