package lab

import (
	"os"
	"testing"

	"kiln/e2e/stock"
)

// NeedCoreDNS ends a test unless KILN_COREDNS names the program.
func NeedCoreDNS(t testing.TB) {
	t.Helper()
	if os.Getenv("KILN_COREDNS") == "" {
		stock.Missing(t, "KILN_COREDNS is not set", "export KILN_COREDNS=$(e2e/setup/coredns)")
	}
}

// StartCoreDNS runs it with a Corefile.
func (w *Workload) StartCoreDNS(corefile string) *Process {
	w.lab.t.Helper()
	path := w.lab.Dir + "/" + w.Name + "-coredns"
	w.lab.Check(os.WriteFile(path+".conf", []byte(corefile), 0o600))
	return w.start(path+".log", nil, os.Getenv("KILN_COREDNS"), "-conf", path+".conf")
}
