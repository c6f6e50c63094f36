package lab

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kiln/e2e/eventually"
)

//go:embed kubenode.sh
var nodeScript string

// Node makes a host with a kubelet and containerd, on which kiln does not run yet. It has localhost/busybox:1, and the given images.
func (k *Kubernetes) Node(name string, images ...Image) *Host {
	k.lab.t.Helper()
	h := k.lab.Host(name).WithOVS()
	k.lab.Run("mkdir", h.Path("cni-bin"))
	k.lab.Run("cp", "/usr/lib/cni/loopback", "/usr/lib/cni/portmap", h.Path("cni-bin"))
	return k.startNode(h, images)
}

func (k *Kubernetes) startNode(h *Host, images []Image) *Host {
	l := k.lab
	l.t.Helper()
	name := h.Name
	for i, image := range append([]Image{busyboxImage}, images...) {
		h.Write(fmt.Sprintf("images/%d.tar", i), l.imageArchive(image))
	}
	l.Run("cp", k.Path("ca.crt"), k.Kubeconfig("kubelet", "/O=system:nodes/CN=system:node:"+name), h.Dir)
	l.Run("mkdir", "-p", h.Path("cni-bin"), h.Path("cni-conf"))
	var enter strings.Builder
	groups := h.makeCgroups()
	for _, group := range groups {
		fmt.Fprintf(&enter, "echo $$ >%s/cgroup.procs; ", group)
	}
	node := h.start(h.Path("kubelet.log"), k.env(), "sh", "-ec", enter.String()+`exec "$@"`, "sh",
		"unshare", "--mount", "--uts", "--ipc", "--cgroup", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", h.Write("node.sh",
			nodeScript), h.Dir, name, h.Address)
	l.t.Cleanup(func() {
		_ = node.cmd.Process.Kill()
		if err := eventually.Poll(context.Background(), func() error { return removeCgroups(groups) }); err != nil {
			l.t.Logf("cleaning up: %v", err)
		}
	})
	return h
}

// makeCgroups returns a new group below this process's in each hierarchy, which keeps the nodes' Pods apart.
func (h *Host) makeCgroups() (groups []string) {
	const root = "/sys/fs/cgroup"
	if _, err := os.Stat(root + "/cgroup.controllers"); err == nil {
		h.Write("cgroup2", "")
		groups = []string{filepath.Join(root, h.Namespace.Name)}
		h.lab.Check(os.Mkdir(groups[0], 0o755))
		return groups
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	h.lab.Check(err)
	for line := range strings.FieldsSeq(string(own)) {
		fields := strings.SplitN(line, ":", 3)
		parent := filepath.Join(root, strings.TrimPrefix(fields[1], "name="), fields[2])
		if _, err := os.Stat(parent + "/tasks"); err != nil {
			continue
		}
		group := filepath.Join(parent, h.Namespace.Name)
		h.lab.Check(os.Mkdir(group, 0o755))
		for _, inherited := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(parent, inherited)); err == nil {
				h.lab.Check(os.WriteFile(filepath.Join(group, inherited), value, 0))
			}
		}
		groups = append(groups, group)
	}
	return groups
}

func removeCgroups(groups []string) (failures error) {
	var all []string
	for _, group := range groups {
		_ = filepath.WalkDir(group, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				all = append(all, path)
			}
			return nil
		})
	}
	for _, path := range slices.Backward(all) {
		failures = errors.Join(failures, os.Remove(path))
	}
	return failures
}
