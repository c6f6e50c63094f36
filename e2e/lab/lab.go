// Package lab builds networks of hosts in network namespaces, with real Open
// vSwitch on its userspace datapath, and kiln or stock OVN in each tier.
//
//	l := lab.New(t)
//	central := l.Central(lab.Kiln, lab.Stock)        // the databases, and northd
//	hv := central.Chassis("hv", lab.Kiln)
//	central.NB("ls-add blue")
//	a, b := hv.Plug("blue", "a", "10.0.0.1/24"), hv.Plug("blue", "b", "10.0.0.2/24")
//	a.Reaches(b)
//
// Hosts share a management network and an underlay, and no route leads out.
// Whatever fails ends the test, which then shows the ends of the logs.
package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"kiln/e2e/eventually"
	"kiln/e2e/stock"
)

// T is the part of a test that a lab needs. The demo has one too.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	Context() context.Context
}

// Lab is a set of namespaces and the processes in them.
type Lab struct {
	// HasZones makes the hosts of a Cluster zones. Their objects are then on the host Store, which also runs the Manager.
	HasZones bool
	Store    *Host
	Manager  *Process
	// Program is that of the hosts that are made from now on.
	Program string

	t T
	// Dir has a directory for each host, and the record that Remove reads.
	Dir       string
	prefix    string
	fabric    *Namespace
	hosts     []*Host
	workloads int
	// lasting means that the processes outlive the one that made the lab.
	lasting bool
}

// New returns an empty lab, which ends with the test.
func New(t testing.TB) *Lab {
	t.Helper()
	stock.NeedRoot(t)
	stock.Program(t, "ovs-vswitchd")
	stock.Program(t, "ovn-nbctl")
	return Open(t, "")
}

// Open returns an empty lab. With a dir, it lasts until Remove unless t fails.
func Open(t T, dir string) *Lab {
	l := &Lab{t: t, Dir: dir, lasting: dir != ""}
	var err error
	if l.lasting {
		err = os.Mkdir(dir, 0o755)
	} else {
		l.Dir, err = os.MkdirTemp("", "kiln")
	}
	l.Check(err)
	l.prefix = filepath.Base(l.Dir) + "-"
	t.Cleanup(func() {
		if t.Failed() {
			l.showLogs()
		}
		if t.Failed() || !l.lasting {
			if err := Remove(l.Dir); err != nil {
				t.Logf("cleaning up: %v", err)
			}
		}
	})
	l.fabric = l.Namespace("fabric")
	l.fabric.IP("link add management up type bridge", "link add underlay up type bridge")
	return l
}

// Hosts returns the lab's machines.
func (l *Lab) Hosts() []*Host { return l.hosts }

// Check ends the test if there is an error.
func (l *Lab) Check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatalf("%v", err)
	}
}

// Await ends the test unless check comes to return nil.
func (l *Lab) Await(check func() error) {
	l.t.Helper()
	l.Check(eventually.Poll(l.t.Context(), check))
}

func (l *Lab) showLogs() {
	const shown = 25
	logs, _ := filepath.Glob(filepath.Join(l.Dir, "*", "*.log"))
	ofPods, _ := filepath.Glob(filepath.Join(l.Dir, "*", "var-log", "pods", "*", "*", "*.log"))
	for _, path := range append(logs, ofPods...) {
		text, _ := os.ReadFile(path)
		if lines := strings.SplitAfter(string(text), "\n"); len(text) > 0 {
			l.t.Logf("%s:\n%s", strings.TrimPrefix(path, l.Dir+"/"), strings.Join(lines[max(0, len(lines)-shown):], ""))
		}
	}
}

// commandPatience ends a tool that waits for something which never comes.
const commandPatience = 90 * time.Second

// Try runs a program to its end. It returns the standard output even on failure.
func (l *Lab) Try(input string, env []string, program string, args ...string) (string, error) {
	return l.tryWithin(commandPatience, input, env, program, args...)
}

// RunLong is Run for a program that may have to compile much.
func (l *Lab) RunLong(program string, args ...string) {
	l.t.Helper()
	_, err := l.tryWithin(10*time.Minute, "", nil, program, args...)
	l.Check(err)
}

func (l *Lab) tryWithin(patience time.Duration, input string, env []string, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(l.t.Context(), patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin = strings.NewReader(input)
	cmd.Stderr = &stderr
	cmd.Env = append(os.Environ(), env...)
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(program), strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// Run is Try for a program that must succeed.
func (l *Lab) Run(program string, args ...string) string {
	l.t.Helper()
	out, err := l.Try("", nil, program, args...)
	l.Check(err)
	return out
}

// StockProgram returns the path of a program of Open vSwitch or stock OVN.
func StockProgram(name string) string { return stock.Path("bin", name) }

// Binary returns the path of kiln.
func Binary() string { return os.Getenv("KILN_BIN") }

// Main is the TestMain of a package with labs. It builds kiln, unless KILN_BIN names one.
func Main(m *testing.M) {
	defer removeImage()
	if Binary() == "" {
		dir, err := os.MkdirTemp("", "kiln-bin")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		os.Setenv("KILN_BIN", filepath.Join(dir, "kiln"))
		if err := Build("kiln", Binary()); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// BuiltWith reports whether the test was built with a flag of the go command.
func BuiltWith(flag string) bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: flag, Value: "true"})
}

// Build builds a program as the test was built. So it has the race detector if the test has, and its packages are in Go's cache.
func Build(program, path string) error {
	args := []string{"build", "-buildvcs=false", "-o", path}
	for _, flag := range []string{"-race", "-trimpath"} {
		if BuiltWith(flag) {
			args = append(args, flag)
		}
	}
	if out, err := exec.Command("go", append(args, program)...).CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", program, err, out)
	}
	return nil
}

// words splits a command at spaces, except within single quotes.
func words(command string) (list []string) {
	for i, part := range strings.Split(command, "'") {
		if i%2 == 1 {
			list = append(list, part)
		} else {
			list = append(list, strings.Fields(part)...)
		}
	}
	return list
}
