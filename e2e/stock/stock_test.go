package stock

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// ending keeps the first way in which a test was told to end.
type ending struct {
	testing.TB
	how string
}

func (e *ending) Fatalf(format string, args ...any) { e.end("fail: "+format, args...) }
func (e *ending) Skipf(format string, args ...any)  { e.end("skip: "+format, args...) }

func (e *ending) end(format string, args ...any) {
	if e.how == "" {
		e.how = fmt.Sprintf(format, args...)
	}
}

func TestAMissingProgramSkipsATestButFailsItInCI(t *testing.T) {
	t.Setenv("KILN_STOCK_OVN", t.TempDir())
	for ci, want := range map[string]string{"": "skip", "false": "skip", "true": "fail"} {
		t.Setenv("CI", ci)
		e := &ending{TB: t}
		Program(e, "ovn-nbctl")
		if !strings.HasPrefix(e.how, want) || !strings.Contains(e.how, Install) {
			t.Errorf("with CI=%s: %q", ci, e.how)
		}
	}
}

func TestRunReturnsTheOutputOrFailsWithTheComplaint(t *testing.T) {
	t.Setenv("KILN_STOCK_OVN", t.TempDir())
	bin := filepath.Join(Dir(), "bin")
	if err := os.Mkdir(bin, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(bin, "tool"), []byte("#!/bin/sh\necho out\necho complaint >&2\nexit $1\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	e := &ending{TB: t}
	out := Run(e, "tool", "0")
	if out != "out" || e.how != "" {
		t.Errorf("got %q and %q", out, e.how)
	}
	Run(e, "tool", "1")
	if e.how != "fail: tool 1: exit status 1\ncomplaint\n" {
		t.Errorf("got %q", e.how)
	}
}
