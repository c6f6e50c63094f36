package ui

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// mostCommands run at once, and the others wait within their patience.
	mostCommands = 4
	patience     = 2 * time.Minute
	mostOutput   = 128 << 20
	mostMessages = 64 << 10
)

// A Runner runs a command line of kiln, without the program's name, to its end.
type Runner func(ctx context.Context, line []string, stdin io.Reader, stdout, stderr io.Writer) error

// ThisProgram runs each command in a process of its own, which gives back the memory of a large database when it ends.
// The program goes by name, and each command also gets flags.
func ThisProgram(name string, flags []string) Runner {
	return func(ctx context.Context, line []string, stdin io.Reader, stdout, stderr io.Writer) error {
		// This path leads to the running version even after an upgrade.
		cmd := exec.CommandContext(ctx, "/proc/self/exe", slices.Concat(line[:1], flags, line[1:])...)
		cmd.Args[0] = name
		cmd.Stdin = stdin
		cmd.Stdout = stdout
		cmd.Stderr = stderr
		// On a laptop, SIGTERM ends the command in the cluster too.
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		cmd.WaitDelay = 2 * time.Second
		return cmd.Run()
	}
}

// An answer may have both parts: diagnose and plan fail when they find something.
type answer struct {
	Output string `json:"output,omitempty"`
	// Error is why the command failed, and Warning what it said though it did not.
	Error   string `json:"error,omitempty"`
	Warning string `json:"warning,omitempty"`
}

// commands bounds what the page's questions cost.
type commands struct {
	run   Runner
	slots chan struct{}
}

func newCommands(run Runner) *commands {
	return &commands{run: run, slots: make(chan struct{}, mostCommands)}
}

func (c *commands) ask(ctx context.Context, line []string, input string) answer {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("kiln %s has not ended within %v", line[0], patience))
	defer cancel()
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return answer{Error: context.Cause(ctx).Error()}
	}
	stdout := &boundedText{room: mostOutput}
	stderr := &boundedText{room: mostMessages}
	err := c.run(ctx, line, strings.NewReader(input), stdout, stderr)
	switch {
	case stdout.isCut:
		return answer{Error: fmt.Sprintf("kiln %s prints more than %d MiB", line[0], mostOutput>>20)}
	case ctx.Err() != nil:
		return answer{Error: context.Cause(ctx).Error()}
	case err != nil:
		return answer{Output: stdout.String(), Error: cmp.Or(messagesOf(stderr.String()), err.Error())}
	}
	return answer{Output: stdout.String(), Warning: messagesOf(stderr.String())}
}

// awaitEnd returns once no command runs, and lets none start.
func (c *commands) awaitEnd() {
	for range mostCommands {
		c.slots <- struct{}{}
	}
}

// messagesOf takes the program's name off each line.
func messagesOf(stderr string) string {
	var messages strings.Builder
	for line := range strings.Lines(stderr) {
		messages.WriteString(strings.TrimPrefix(line, "kiln: "))
	}
	return strings.TrimSpace(messages.String())
}

type boundedText struct {
	text  bytes.Buffer
	room  int
	isCut bool
}

func (b *boundedText) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > b.room {
		b.isCut = true
		return 0, errors.New("the output is too long")
	}
	return b.text.Write(p)
}

// String is valid UTF-8, as JSON must be.
func (b *boundedText) String() string { return strings.ToValidUTF8(b.text.String(), "\uFFFD") }
