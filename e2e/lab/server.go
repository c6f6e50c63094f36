package lab

import (
	"bufio"
	"cmp"
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

//go:embed systemctl.sh
var systemctlScript string

// Server makes a machine as `kiln init` and `kiln join` expect it: Open vSwitch runs, and kiln is installed.
// A script stands in for systemd, and the host's directory etc for /etc/kiln.
func (l *Lab) Server(name string) *Host {
	l.t.Helper()
	h := l.Host(name).WithOVS()
	h.InstallUnit()
	return h
}

// InstallUnit is the part of Server that follows Open vSwitch.
func (h *Host) InstallUnit() {
	h.lab.t.Helper()
	h.Write("program", cmp.Or(h.Program, Binary()))
	h.lab.Check(os.Chmod(h.Write("bin/systemctl", systemctlScript), 0o755))
}

// Systemctl starts or stops the unit.
func (h *Host) Systemctl(verb string) {
	h.lab.t.Helper()
	h.lab.Run("nsenter", "--net="+h.Namespace.Path(), h.Path("bin/systemctl"), verb, "kiln.service")
}

func (h *Host) rootCommand(command string) (env, args []string) {
	env = slices.Concat(h.Env(), h.KilnEnv, []string{
		"PATH=" + h.Path("bin") + ":" + os.Getenv("PATH"), "KILN_CONFIG=" + h.Path("etc/kiln.yaml"),
		"KILN_NAME=" + h.Name, "KILN_RUN_DIR=" + h.Dir, "KILN_DATA_DIR=" + h.Path("data"),
	})
	return env, slices.Concat([]string{"--net=" + h.Namespace.Path(), cmp.Or(h.Program, Binary())}, words(command))
}

// TrySetup runs a command that changes the host, such as "join TOKEN".
func (h *Host) TrySetup(command string) (string, error) {
	env, args := h.rootCommand(command)
	return h.lab.Try("", env, "nsenter", args...)
}

// Setup is TrySetup for a command that must succeed.
func (h *Host) Setup(command string) string {
	h.lab.t.Helper()
	out, err := h.TrySetup(command)
	h.lab.Check(err)
	return out
}

// BreakSetup sends the command a signal when it announces a step, and returns all that it has printed.
func (h *Host) BreakSetup(command, step string, signal syscall.Signal) string {
	l := h.lab
	l.t.Helper()
	env, args := h.rootCommand(command)
	cmd := exec.CommandContext(l.t.Context(), "nsenter", args...)
	cmd.Env = append(os.Environ(), env...)
	pipe, err := cmd.StdoutPipe()
	l.Check(err)
	cmd.Stderr = cmd.Stdout
	l.Check(cmd.Start())
	var out strings.Builder
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		out.WriteString(lines.Text() + "\n")
		if strings.HasPrefix(lines.Text(), step) {
			_ = cmd.Process.Signal(signal) // it may have ended
		}
	}
	_ = cmd.Wait()
	if !strings.Contains(out.String(), step) {
		l.Check(errors.New("the command never came to the step " + step + ":\n" + out.String()))
	}
	return out.String()
}
