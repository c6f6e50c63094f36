package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kiln/datapath/host"
	"kiln/e2e/eventually"
)

// A Tree is another Debian on a host, with that host's network and sockets. What it writes goes with the lab.
type Tree struct {
	host *Host
	// first is its process 1, as the machine counts.
	first string
}

// treeScript leaves the machine's own settings out of reach. A container can mount proc only while an uncovered one is somewhere.
const treeScript = `
lower=$1 dir=$2; shift 2
mkdir "$dir/tree"; mount -t tmpfs tmpfs "$dir/tree"; cd "$dir/tree"; mkdir upper work root
mount -t overlay -o "lowerdir=$lower,upperdir=upper,workdir=work" overlay root; cd root
mount -t proc proc proc; mount -t proc proc mnt
for part in kernel fs vm user; do mount --bind -o ro proc/sys/$part proc/sys/$part; done
mount -t sysfs sysfs sys; mount -t cgroup2 none sys/fs/cgroup; mount --rbind /dev dev; mount -t tmpfs tmpfs run
for place in run/openvswitch run/ovn var/log/ovn; do mkdir -p $place; mount --bind "$dir" $place; done
mkdir old; pivot_root . old; umount -l /old; touch /run/ready
exec "$@"`

// Tree starts one from a directory, with a program as its process 1.
func (h *Host) Tree(dir string, program ...string) *Tree {
	l := h.lab
	l.t.Helper()
	hierarchy, _, _ := strings.Cut(l.Run("findmnt", "-n", "-t", "cgroup2", "-o", "TARGET"), "\n")
	group := filepath.Join(hierarchy, h.Namespace.Name)
	l.Check(os.Mkdir(group, 0o755))
	p := h.start(h.Path("tree.log"), nil, "sh", append([]string{
		"-ec", `echo $$ >"$0/cgroup.procs"; exec unshare --mount --pid --cgroup --uts --ipc --kill-child "$@"`, group,
		"sh", "-ec", treeScript, "sh", dir, h.Dir,
	}, program...)...)
	l.t.Cleanup(func() {
		_ = p.cmd.Process.Kill() // it may have ended
		if err := eventually.Poll(context.Background(), func() error { return removeGroup(group) }); err != nil {
			l.t.Logf("cleaning up: %v", err)
		}
	})
	t := &Tree{host: h}
	l.Await(func() error {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.PID()))
		t.first = strings.TrimSpace(string(children))
		_, err := os.Stat(t.Path("/run/ready"))
		return err
	})
	return t
}

func removeGroup(group string) error {
	var dirs []string
	err := filepath.WalkDir(group, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}

// Path returns where the machine finds a file of the tree.
func (t *Tree) Path(file string) string { return "/proc/" + t.first + "/root" + file }

func (t *Tree) enter(script string) []string {
	return []string{"--target", t.first, "--mount", "--net", "--pid", "--cgroup", "--uts", "--ipc", "env", "-i",
		"PATH=/usr/sbin:/usr/bin", "HOME=/root", "sh", "-ec", script}
}

// Try runs a shell script.
func (t *Tree) Try(script string) (string, error) {
	return t.host.lab.Try("", nil, "nsenter", t.enter(script)...)
}

// Run is Try for a script that must succeed.
func (t *Tree) Run(format string, args ...any) string {
	t.host.lab.t.Helper()
	out, err := t.Try(fmt.Sprintf(format, args...))
	t.host.lab.Check(err)
	return out
}

// Start starts a daemon, with its log in name.log and its pid in /run/name.pid.
func (t *Tree) Start(name, command string) *Process {
	t.host.lab.t.Helper()
	return t.host.start(t.host.Path(name+".log"), nil, "nsenter", t.enter("echo $$ >/run/"+name+".pid; exec "+command)...)
}

// Workload returns the network namespace of one of the tree's processes.
func (t *Tree) Workload(name, pid string) *Workload {
	l := t.host.lab
	l.t.Helper()
	l.workloads++
	w := &Workload{Namespace: &Namespace{l, fmt.Sprintf("%s%s.%d", l.prefix, name, l.workloads)}, Name: name}
	l.record(namespaceRecord, w.Namespace.Name)
	l.Check(os.WriteFile(w.Path(), nil, 0o444))
	l.Run("mount", "--no-canonicalize", "--bind", t.Path("/proc/"+pid+"/ns/net"), w.Path())
	l.Check(w.Do(func() error { return host.DisableChecksumOffload("eth0") }))
	return w
}
