package lab

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Logf adds to the test's log.
func (l *Lab) Logf(format string, args ...any) { l.t.Logf(format, args...) }

// commands returns a directory for PATH, in which each name is the program.
func (h *Host) commands(program string, names ...string) (dir string) {
	dir = h.Path("commands")
	h.lab.Check(os.MkdirAll(dir, 0o755))
	for _, name := range names {
		_ = os.Remove(filepath.Join(dir, name)) // it may not be there yet
		h.lab.Check(os.Symlink(program, filepath.Join(dir, name)))
	}
	return dir
}

func (h *Host) has(file string) bool {
	_, err := os.Stat(h.Path(file))
	return !errors.Is(err, fs.ErrNotExist)
}

func (h *Host) script(patience time.Duration, env []string, dir, script string) (string, error) {
	return h.lab.tryWithin(patience, "", env, "nsenter", "--net="+h.Namespace.Path(), "--wd="+dir, "sh", "-ec", "exec 2>&1\n"+script)
}

// Script runs a shell script as root would on the host, in its directory, and returns all that it prints.
// kiln and the stock tools find the host's sockets, and etc there stands for /etc/kiln.
func (h *Host) Script(script string) (string, error) {
	h.lab.Check(os.MkdirAll(h.Path("etc"), 0o755))
	path := []string{h.Path("bin"), h.commands(cmp.Or(h.Program, Binary()), "kiln"), StockProgram(""), os.Getenv("PATH")}
	env, _ := h.rootCommand("")
	env = append(env, "PATH="+strings.Join(path, ":"))
	if !h.has("bin/systemctl") && !h.has("etc/kiln.yaml") {
		env = append(env, noConfig)
	}
	return h.script(commandPatience, env, h.Dir, script)
}

// Script runs a shell script as the administrator would on a laptop, at the top of the repository.
func (k *Kubernetes) Script(script string) (string, error) {
	const patience = 10 * time.Minute
	k.commands(k.lab.Run(filepath.Join(Root(), "e2e/setup/helm")), "helm")
	path := []string{k.commands(Binary(), "kiln", "kubectl-ko"), KubernetesDir(), os.Getenv("PATH")}
	env := slices.Concat(k.env(), []string{"PATH=" + strings.Join(path, ":"), "KUBECONFIG=" + k.admin, "HOME=" + k.Path("helm")})
	return k.script(patience, env, Root(), script)
}

// StartUnit is `systemctl start kiln` on a host that is no Server. Without etc/kiln.yaml, kiln gets the flags of the last time.
func (h *Host) StartUnit() {
	h.lab.t.Helper()
	if h.has("etc/kiln.yaml") {
		h.kilnFlags = []string{"--config", h.Path("etc/kiln.yaml")}
	}
	h.StartKiln()
	h.awaitSocket()
}

// StopUnit is `systemctl stop kiln` there.
func (h *Host) StopUnit() {
	h.lab.t.Helper()
	if h.Agent != nil && !h.Agent.hasEnded() {
		h.Agent.Stop()
	}
}

// ReserveNamespace returns a name for a namespace that the test makes itself. It goes with the lab.
func (l *Lab) ReserveNamespace(name string) string {
	l.record(namespaceRecord, l.prefix+name)
	return l.prefix + name
}
