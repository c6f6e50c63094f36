package appctl_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/agent/appctl"
	"kiln/e2e/eventually"
	"kiln/ovsdb/jsonrpc"
)

func TestADaemonIsFoundByItsPidAnswersAndCleansUp(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "d.0.ctl"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	join := func(_ context.Context, args []string) (string, error) { return strings.Join(args, "+"), nil }
	commands := appctl.Commands{
		"join":    {Usage: "A [B]", Run: join},
		"fail":    {Run: func(context.Context, []string) (string, error) { return "", errors.New("it broke") }},
		"exit":    {Run: join, Then: stop},
		"version": appctl.Says(func() string { return "1" }),
	}
	result := make(chan error, 1)
	go func() { result <- commands.ServeAs(ctx, dir, "d") }()
	var stream net.Conn
	eventually.True(t, "the pid file leads to a socket", func() bool {
		pid, _ := os.ReadFile(filepath.Join(dir, "d.pid"))
		var err error
		stream, err = jsonrpc.DialUnix(ctx, filepath.Join(dir, fmt.Sprintf("d.%s.ctl", strings.TrimSpace(string(pid)))))
		return err == nil
	})
	conn := jsonrpc.NewConn(stream, 1<<20)
	defer conn.Close()
	expect := func(line, want string) {
		t.Helper()
		got := call(t, conn, strings.Fields(line))
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: %q, want %q", line, got, want)
		}
	}
	expect("version", "ok: 1\n")
	expect("join a", "ok: a")
	expect("join a b", "ok: a+b")
	expect("join", "refused: usage: join A [B]")
	expect("join a b c", "refused: usage: join A [B]")
	expect("fail", "refused: it broke")
	expect("other", `refused: "other" is not a valid command`)
	expect("list-commands", "ok: The available commands are:\n  list-commands\n  exit ")
	expect("exit", "ok: ")
	if err := <-result; err != nil {
		t.Fatal(err)
	}
	left, err := os.ReadDir(dir)
	if err != nil || len(left) > 0 {
		t.Errorf("it leaves %v: %v", left, err)
	}
}

func call(t *testing.T, conn *jsonrpc.Conn, words []string) string {
	t.Helper()
	var params []jsontext.Value
	for _, word := range words[1:] {
		params = append(params, jsonrpc.AppendString(nil, word))
	}
	if err := conn.Request([]byte("1"), words[0], jsonrpc.Array(params...)...); err != nil {
		t.Fatal(err)
	}
	answer, err := conn.Read()
	if err != nil {
		t.Fatal(err)
	}
	if answer.Error != nil {
		return "refused: " + answer.Error.Error()
	}
	text, _ := jsonrpc.String(answer.Result)
	return "ok: " + text
}
