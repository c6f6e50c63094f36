// Demo shows kiln on three hosts in network namespaces. The Makefile runs it,
// with the name of its target: demo, lab or lab-down. With talk, it is one of the lab's workloads.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"kiln/e2e/lab"
)

const lastingDir = "/var/tmp/kiln-lab"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	r := &run{ctx: ctx}
	switch command := strings.Join(os.Args[1:], " "); {
	case len(os.Args) > 2 && os.Args[1] == "talk":
		r.do(func() { r.check(talk(ctx, os.Args[2], os.Args[3:])) })
	case command == "demo":
		r.do(func() { demo(lab.Open(r, "")) })
	case command == "lab":
		r.do(func() { r.removeLastingLab(); leaveRunning(lab.Open(r, lastingDir)) })
	case command == "lab-down":
		r.do(r.removeLastingLab)
	default:
		r.do(func() { r.Fatalf("expected demo, lab or lab-down") })
	}
	stop()
	if r.failure != "" {
		fmt.Fprintln(os.Stderr, "\n"+r.failure)
		os.Exit(1)
	}
}

// A run is to the lab what a test would be.
type run struct {
	ctx      context.Context
	failure  string
	cleanups []func()
}

func (r *run) do(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	<-done
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

func (r *run) removeLastingLab() { r.check(lab.Remove(lastingDir)) }

func (r *run) check(err error) {
	if err != nil {
		r.Fatalf("%v", err)
	}
}

func (r *run) Helper()                  {}
func (r *run) Failed() bool             { return r.failure != "" }
func (r *run) Cleanup(cleanup func())   { r.cleanups = append(r.cleanups, cleanup) }
func (r *run) Context() context.Context { return r.ctx }

func (r *run) Logf(format string, args ...any) {
	if r.ctx.Err() == nil {
		fmt.Fprintf(os.Stderr, format+"\n", args...)
	}
}

func (r *run) Fatalf(format string, args ...any) {
	r.failure = "failed: " + fmt.Sprintf(format, args...)
	if r.ctx.Err() != nil {
		r.failure = "interrupted; all that was made is removed"
	}
	runtime.Goexit()
}
