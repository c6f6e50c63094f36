package quota

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type stream struct {
	net.Conn
	from     string
	isClosed bool
}

func (s *stream) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(s.from)} }

func (s *stream) Close() error {
	s.isClosed = true
	return nil
}

func TestNoAddressKeepsAnotherOutOfAPool(t *testing.T) {
	pool := NewPool(8)
	admit := func(from string, proves bool) (*stream, error) {
		s := &stream{from: from}
		c, err := pool.Admit(s)
		if err == nil && proves {
			c.Prove()
		}
		return s, err
	}
	resident, _ := admit("192.0.2.1", true)
	slow, _ := admit("2001:db8::2", false)
	for range 100 {
		if _, err := admit("192.0.2.1", false); err != nil {
			t.Fatal(err)
		}
	}
	for range 6 {
		if _, err := admit("192.0.2.3", true); err != nil {
			t.Log(err) // the last silent one has its grace
		}
	}
	if _, err := admit("192.0.2.3", true); err == nil || !strings.Contains(err.Error(), "limit of 8 connections") {
		t.Errorf("the address that has most got %v", err)
	}
	if _, err := admit("192.0.2.4", true); err != nil || resident.isClosed || slow.isClosed || pool.total != 8 {
		t.Errorf("a newcomer got %v; closed are the resident: %t, the slow one: %t", err, resident.isClosed, slow.isClosed)
	}
}

func TestAnAccountKeepsItsAllowanceAndReturnsAllAtItsEnd(t *testing.T) {
	all := &Account{Name: "all", Limit: 4 << 20}
	greedy := &Account{Name: "one", Limit: 8 << 20, Parent: all, Allowance: 1 << 20}
	modest := &Account{Name: "one", Limit: 8 << 20, Parent: all, Allowance: 1 << 20}
	if greedy.Take(5<<20) != nil || modest.Take(1<<20) != nil {
		t.Error("what fits is refused")
	}
	if err := modest.Take(1); err == nil || !strings.Contains(err.Error(), "4 MiB for all") {
		t.Errorf("got %v", err)
	}
	greedy.Close()
	greedy.Give(1 << 20)
	if modest.Take(4<<20) != nil || modest.Take(1) == nil {
		t.Error("a closed account did not return just what it took")
	}
}

func TestTheLeastLimitOfAllControlGroupsCounts(t *testing.T) {
	root := t.TempDir()
	for path, limit := range map[string]string{"a/memory.max": "300", "a/b/memory.max": "max", "memory/c/memory.limit_in_bytes": "200"} {
		path = filepath.Join(root, path)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(limit+"\n"), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	if v2, both := groupLimit(root, "0::/a/b\n"), groupLimit(root, "4:memory:/c\n1:cpu:/\n0::/a/b\n"); v2 != 300 || both != 200 {
		t.Errorf("got %d and %d", v2, both)
	}
}
