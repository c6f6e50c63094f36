package lab

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// InPod returns the host with its commands of kiln going to the chart's Pod of a component. They need no API server.
func (h *Host) InPod(component string) *Host {
	inside := *h
	inside.component = component
	return &inside
}

func (h *Host) podProcess() (int, error) {
	return h.FindProcess("cmdline", "/usr/bin/kiln\x00pod\x00"+h.component+"\x00")
}

// FindProcess returns one on a Node whose file in /proc, such as cmdline, has some text.
func (h *Host) FindProcess(file, text string) (pid int, _ error) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		groups, _ := os.ReadFile(dir + "/cgroup")
		if !strings.Contains(string(groups), "/"+h.Namespace.Name+"/") && !strings.Contains(string(groups), "/"+h.Namespace.Name+"\n") {
			continue
		}
		content, _ := os.ReadFile(filepath.Join(dir, file))
		if strings.Contains(string(content), text) {
			return strconv.Atoi(filepath.Base(dir))
		}
	}
	return 0, fmt.Errorf("no process on %s has %q in its %s", h.Name, text, file)
}

// RestartKubelet ends that of a Node, which starts it again.
func (h *Host) RestartKubelet() {
	h.lab.t.Helper()
	pid, err := h.FindProcess("cmdline", "kubelet\x00--config")
	h.lab.Check(err)
	h.lab.Check(syscall.Kill(pid, syscall.SIGTERM))
}

func (h *Host) tryInPod(command string) (string, error) {
	pid, err := h.podProcess()
	if err != nil {
		return "", err
	}
	enter := []string{"--target", strconv.Itoa(pid), "--mount", "--net", "--pid", "/usr/bin/kiln"}
	return h.lab.Try("", []string{noConfig}, "nsenter", slices.Concat(enter, words(command))...)
}

// WorkloadOf returns the network namespace of a running Pod in default.
func (k *Kubernetes) WorkloadOf(h *Host, name string) *Workload {
	l := k.lab
	l.t.Helper()
	pid, err := h.FindProcess("environ", "HOSTNAME="+name+"\x00")
	l.Check(err)
	l.workloads++
	w := &Workload{Namespace: &Namespace{l, fmt.Sprintf("%s%s.%d", l.prefix, name, l.workloads)}, Name: name}
	l.record(namespaceRecord, w.Namespace.Name)
	l.Run("ip", "netns", "attach", w.Namespace.Name, strconv.Itoa(pid))
	for text := range strings.FieldsSeq(k.Kubectl("get pod " + name + " -o jsonpath={.status.podIPs[*].ip}")) {
		ip := netip.MustParseAddr(text)
		w.Addresses = append(w.Addresses, netip.PrefixFrom(ip, ip.BitLen()))
	}
	return w
}

// RunFile returns where the machine finds a file of the run-dir of the host's kiln.
func (h *Host) RunFile(name string) string {
	h.lab.t.Helper()
	if h.component == "" {
		return h.Path(name)
	}
	pid, err := h.podProcess()
	h.lab.Check(err)
	return fmt.Sprintf("/proc/%d/root/run/kiln/%s", pid, name)
}
