package e2e_test

import (
	"path/filepath"
	"runtime"
	"testing"

	"kiln/e2e/lab"
)

func TestThePackagesHoldAKilnThatWorks(t *testing.T) {
	t.Parallel()
	l, out, root := lab.New(t), t.TempDir(), t.TempDir()
	l.RunLong("sh", "-ec", `cd ..; config/packaging/build "$0" "$1"`, out, runtime.GOARCH)
	only := func(pattern string) string {
		files, _ := filepath.Glob(filepath.Join(out, pattern))
		if len(files) != 1 {
			t.Fatalf("expected one %s, and found %v", pattern, files)
		}
		return files[0]
	}
	for _, list := range []string{l.Run("dpkg-deb", "-c", only("*.deb")), l.Run("tar", "-tf", only("*.tar.gz")), l.Run("busybox", "rpm", "-qpl", only("*.rpm"))} {
		expectText(t, list, "/usr/bin/kiln", "/usr/bin/kubectl-ko", "/opt/cni/bin/kiln", "/systemd/system/kiln.service", "/etc/kiln/kiln.yaml",
			"/man1/kiln-trace.1.gz", "/bash-completion/completions/kiln", "/share/kiln/examples/worker.yaml", "/share/kiln/monitoring/alerts.yaml")
	}
	expectText(t, l.Run("dpkg-deb", "-I", only("*.deb"), "conffiles"), "/etc/kiln/kiln.yaml")

	l.Run("dpkg-deb", "-x", only("*.deb"), root)
	h := l.Host("solo").WithOVS()
	h.Program = filepath.Join(root, "usr/lib/cni/kiln")
	h.StartKiln("--config", filepath.Join(root, "etc/kiln/kiln.yaml"))
	h.AwaitReady()
	h.Attach("one", "").Reaches(h.Attach("two", ""))
}
