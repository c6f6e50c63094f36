package operations

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestThePackagesHoldAKilnThatWorks(t *testing.T) {
	t.Parallel()
	l, out, root := lab.New(t), t.TempDir(), t.TempDir()
	l.RunLong("sh", "-ec", `cd ../../..; config/packaging/build "$0" "$1"`, out, runtime.GOARCH)
	only := func(pattern string) string {
		files, _ := filepath.Glob(filepath.Join(out, pattern))
		if len(files) != 1 {
			t.Fatalf("expected one %s, and found %v", pattern, files)
		}
		return files[0]
	}
	for _, list := range []string{
		l.Run("dpkg-deb", "-c", only("*.deb")), l.Run("tar", "-tf", only("*.tar.gz")), l.Run("busybox", "rpm", "-qpl", only("*.rpm")),
	} {
		fixture.ExpectText(t, list, "/usr/bin/kiln", "/usr/bin/kubectl-ko", "/opt/cni/bin/kiln", "/systemd/system/kiln.service",
			"/etc/kiln/kiln.yaml",
			"/man1/kiln-trace.1.gz", "/bash-completion/completions/kiln", "/share/kiln/examples/worker.yaml",
			"/share/kiln/monitoring/alerts.yaml",
			"/usr/lib/systemd/network/05-kiln.network", "/usr/lib/systemd/network/05-kiln.link",
			"/usr/lib/systemd/networkd.conf.d/kiln.conf", "/usr/lib/NetworkManager/conf.d/kiln.conf")
	}
	if strings.Contains(l.Run("tar", "-tf", only("*.tar.gz")), "/etc/kiln/kiln.yaml\n") {
		t.Error("unpacking the tarball would replace the host's settings")
	}
	fixture.ExpectText(t, l.Run("dpkg-deb", "-I", only("*.deb"), "conffiles"), "/etc/kiln/kiln.yaml")

	l.Run("dpkg-deb", "-x", only("*.deb"), root)
	plugin := fixture.Must(os.Lstat(filepath.Join(root, "opt/cni/bin/kiln")))
	if !plugin.Mode().IsRegular() || plugin.Mode()&0o100 == 0 {
		t.Errorf("the plugin is %v, which Multus cannot run in its container", plugin.Mode())
	}
	h := l.Host("solo").WithOVS()
	h.Program = filepath.Join(root, "usr/lib/cni/kiln")
	h.StartKiln("--config", filepath.Join(root, "etc/kiln/kiln.yaml"))
	h.AwaitReady()
	h.Attach("one", "").Reaches(h.Attach("two", ""))
}
