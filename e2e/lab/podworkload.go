package lab

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"time"
)

// PodWorkload lets the test open sockets in a Pod, whose network namespace is at a path of its Node's.
func (h *Host) PodWorkload(name, path string) *Workload {
	l := h.lab
	l.t.Helper()
	n := &Namespace{l, l.prefix + "pod-" + name}
	l.record(namespaceRecord, n.Name)
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		line, _ := os.ReadFile(dir + "/cmdline")
		if bytes.HasPrefix(line, []byte("kubelet\x00")) && bytes.Contains(line, []byte(h.Path("kubelet.conf"))) {
			l.Check(os.Symlink(filepath.Join(dir, "root/run/netns", filepath.Base(path)), n.Path()))
			return &Workload{Namespace: n, Name: name}
		}
	}
	l.t.Fatalf("%s has no kubelet", h.Name)
	return nil
}

// KeepConnected is KeepTalking for a network that pauses. The function that it returns gives the longest wait since its last call.
func (w *Workload) KeepConnected(service, answer string) (check func() time.Duration) {
	const patience = 2 * time.Minute
	w.lab.t.Helper()
	conn, err := w.Open(service)
	w.lab.Check(err)
	heard := make([]byte, len(answer))
	var longest time.Duration
	exchange := func() bool {
		began := time.Now()
		_ = conn.SetDeadline(began.Add(patience))
		_, err = conn.Write([]byte("?"))
		if err == nil {
			_, err = io.ReadFull(conn, heard)
		}
		longest = max(longest, time.Since(began))
		return err == nil && string(heard) == answer
	}
	stop := w.lab.keep(exchange)
	return func() time.Duration {
		w.lab.t.Helper()
		stop()
		if err != nil || !exchange() {
			w.lab.t.Fatalf("the stream from %s to %s heard %q: %v", w.Name, service, heard, err)
		}
		waited := longest
		longest = 0
		stop = w.lab.keep(exchange)
		return waited
	}
}
