package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// stopPatience is for a program that was interrupted, and may have something to take back.
const stopPatience = 10 * time.Second

// RunProgram runs a request as a process of its own, whose memory and faults are not the agent's.
// The settings are agent.Endpoints.
func RunProgram(ctx context.Context, r Request, runDir string, settings map[string]string, stdout, stderr io.Writer) error {
	program, err := programFor(ctx, r, runDir, settings)
	if err != nil {
		return err
	}
	program.Stdin = bytes.NewReader(r.Input)
	program.Stdout = stdout
	program.Stderr = stderr
	program.Cancel = func() error { return program.Process.Signal(syscall.SIGTERM) }
	program.WaitDelay = stopPatience
	err = program.Start()
	if err != nil {
		return err
	}
	// Where memory runs out, the kernel is to end this and not the agent.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", program.Process.Pid), []byte("1000"), 0)
	err = program.Wait()
	exit, hasExited := errors.AsType[*exec.ExitError](err)
	if hasExited && exit.Exited() {
		return ExitStatus(exit.ExitCode())
	}
	return err
}

func programFor(ctx context.Context, r Request, runDir string, settings map[string]string) (*exec.Cmd, error) {
	c := commands[r.Command]
	switch {
	case c.tool == "":
		program := exec.CommandContext(ctx, "/proc/self/exe", r.commandLine(runDir)...)
		program.Args[0] = "kiln"
		return program, nil
	case c.place == onNode:
		program := exec.CommandContext(ctx, c.tool, r.Args...)
		program.Env = append(os.Environ(), "OVS_RUNDIR="+settings["ovs-run-dir"])
		return program, nil
	}
	database := strings.TrimSuffix(r.Command, "ctl")
	if settings[database] == "" {
		return nil, errors.New("this Pod does not reach that database: leave out --node")
	}
	options := DatabaseOptions(settings[database], settings)
	return exec.CommandContext(ctx, c.tool, append(options, withHarmlessOptions(r.Args)...)...), nil
}

// DatabaseOptions returns those by which ovn-nbctl and ovn-sbctl reach some remotes.
func DatabaseOptions(remotes string, settings map[string]string) []string {
	// Any member of kiln's cluster takes writes, and stock's forward them.
	options := []string{"--db=" + remotes, "--no-leader-only"}
	if strings.Contains(remotes, "ssl:") {
		options = append(options, "--private-key="+settings["tls-key"], "--certificate="+settings["tls-cert"],
			"--ca-cert="+settings["tls-ca"])
	}
	return options
}

// withHarmlessOptions ends the global options before any that may name a file or a remote.
// The tool takes the rest as its commands and their options, and names one that it does not know.
func withHarmlessOptions(args []string) []string {
	plain := []string{
		"--bare", "--no-headings", "--oneline", "--pretty", "--dry-run", "--no-wait", "--print-wait-time", "--no-leader-only",
		"--no-syslog", "--help", "-h", "--version", "-V",
	}
	valued := []string{"--format", "-f", "--data", "-d", "--timeout", "-t", "--wait", "--max-column-width"}
	var global, own []string
	for len(args) > 0 && strings.HasPrefix(args[0], "-") && args[0] != "--" {
		option := args[0]
		args = args[1:]
		name, _, hasValue := strings.Cut(option, "=")
		switch {
		case slices.Contains(plain, option), hasValue && slices.Contains(valued, name):
			global = append(global, option)
		case slices.Contains(valued, option) && len(args) > 0:
			global = append(global, option, args[0])
			args = args[1:]
		default:
			own = append(own, option)
		}
	}
	return slices.Concat(global, []string{"--"}, own, args)
}
