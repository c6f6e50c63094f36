package jsonrpc

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestParseRemote(t *testing.T) {
	for text, want := range map[string]string{
		"unix:/run/a:b.sock": "unix:/run/a:b.sock",
		"tcp:10.0.0.1:6641":  "tcp:10.0.0.1:6641",
		"tcp:db.example":     "tcp:db.example:6640",
		"tcp:[fd00::1]:6642": "tcp:[fd00::1]:6642",
		"tcp:[::1]":          "tcp:[::1]:6640",
		"tcp:fd00::1:6642":   "",
		"tcp:10.0.0.1:70000": "",
		"tcp::6641":          "",
		"ptcp:6641":          "",
		"ssl:10.0.0.1:6641":  "ssl:10.0.0.1:6641",
		"unix:":              "",
		"":                   "",
	} {
		got, err := ParseRemote(text)
		if (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("ParseRemote(%q) = %v, %v; want %q", text, got, err, want)
		}
	}
	if got, err := ParseRemotes("unix:a, unix:b", "unix:c"); err != nil || len(got) != 3 || got[1].String() != "unix:b" {
		t.Errorf("ParseRemotes = %v, %v", got, err)
	}
}

func TestParseEndpoint(t *testing.T) {
	for text, want := range map[string]string{
		"punix:db.sock":      "punix:db.sock",
		"ptcp:6641":          "ptcp:6641:0.0.0.0",
		"ptcp::127.0.0.1":    "ptcp:6640:127.0.0.1",
		"ptcp:0:[::1]":       "ptcp:0:[::1]",
		"ptcp:6641:::1":      "",
		"ptcp:10.0.0.1:6641": "",
		"ptcp:6641:host":     "",
		"tcp:10.0.0.1:6641":  "",
		"pssl:6641":          "pssl:6641:0.0.0.0",
		"ptcp":               "",
	} {
		got, err := ParseEndpoint(text)
		if (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("ParseEndpoint(%q) = %v, %v; want %q", text, got, err, want)
		}
	}
}

func TestUnixSocketWithALongPath(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("d", maxSocketPath))
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, "db.sock")
	listener, err := Endpoint{Path: path}.Listen()
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o007 != 0 {
		t.Errorf("socket is missing or open to others: %v, %v", info, err)
	}
	conn, err := Remote{"unix", path}.Dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
	listener.Close()
	if _, err := os.Stat(path); err == nil {
		t.Error("socket outlived its listener")
	}
}

func TestListenReplacesOnlyAStaleSocket(t *testing.T) {
	endpoint := Endpoint{Path: filepath.Join(t.TempDir(), "s")}
	other, err := net.ListenUnix("unix", &net.UnixAddr{Name: endpoint.Path})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := endpoint.Listen(); err == nil {
		t.Error("took over a live socket")
	}
	other.SetUnlinkOnClose(false)
	other.Close()
	listener, err := endpoint.Listen()
	if err != nil {
		t.Fatalf("stale socket: %v", err)
	}
	listener.Close()

	if err := os.WriteFile(endpoint.Path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := endpoint.Listen(); err == nil {
		t.Error("replaced a regular file")
	}
}
