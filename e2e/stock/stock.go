// Package stock finds the stock OVN and Open vSwitch that tests use as peers
// and oracles, and checks the other prerequisites of a test.
//
// A test whose prerequisite is missing is skipped with the command that
// supplies it. With CI=true it fails instead, so that a green run has run
// everything. The package imports nothing of kiln: any test may use it.
package stock

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Install is the command that installs stock OVN, for messages.
const Install = "sudo e2e/setup/stock-ovn && sudo e2e/setup/stock-ovn sid"

// ReleaseVariable names the release of OVN that tests use, which is Newest unless it is set.
const ReleaseVariable = "KILN_STOCK_RELEASE"

// The releases.
const (
	Oldest = "25.03"
	Newest = "26.03"
)

// Release returns the one that tests use.
func Release() string { return cmp.Or(os.Getenv(ReleaseVariable), Newest) }

// runTimeout ends a stock tool that waits for a server which never answers.
const runTimeout = 2 * time.Minute

// Dir returns where stock OVN is expected: $KILN_STOCK_OVN, else stock-ovn in
// the user's cache directory. Programs are in its bin, data in its share.
func Dir() string {
	if dir := os.Getenv("KILN_STOCK_OVN"); dir != "" {
		return dir
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = "/var/cache"
	}
	return filepath.Join(cache, "stock-ovn")
}

// Path returns that of a file, such as bin/ovn-nbctl. OVN and its database server are of the
// Release. Open vSwitch is always Debian 13's, as on the hosts of kiln's users.
func Path(elem ...string) string {
	dir, name := Dir(), filepath.Base(elem[len(elem)-1])
	if Release() != Oldest && (strings.HasPrefix(name, "ovn-") || strings.HasPrefix(name, "ovsdb-")) {
		dir += "-sid"
	}
	return filepath.Join(dir, filepath.Join(elem...))
}

// Program returns the path of a stock program, such as "ovn-nbctl".
func Program(t testing.TB, name string) string {
	t.Helper()
	return file(t, "bin", name)
}

// NBSchema returns the path of the stock OVN_Northbound schema.
func NBSchema(t testing.TB) string {
	t.Helper()
	return file(t, "share", "ovn", "ovn-nb.ovsschema")
}

// SBSchema returns the path of the stock OVN_Southbound schema.
func SBSchema(t testing.TB) string {
	t.Helper()
	return file(t, "share", "ovn", "ovn-sb.ovsschema")
}

// VSwitchSchema returns the path of the stock Open_vSwitch schema.
func VSwitchSchema(t testing.TB) string {
	t.Helper()
	return file(t, "share", "openvswitch", "vswitch.ovsschema")
}

// Run runs a stock program to its end and returns its standard output, less
// the last newline. The test fails if the program does.
func Run(t testing.TB, name string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), runTimeout)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, Program(t, name), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", name, strings.Join(args, " "), err, stderr.String())
	}
	return strings.TrimSuffix(string(out), "\n")
}

// NeedRoot ends a test that is not run by root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root is needed to make network namespaces", "sudo make test")
	}
}

// Missing ends a test for want of a prerequisite, which the command remedy
// supplies. It fails the test with CI=true and otherwise skips it.
func Missing(t testing.TB, problem, remedy string) {
	t.Helper()
	if ci, _ := strconv.ParseBool(os.Getenv("CI")); ci {
		t.Fatalf("%s: run `%s`", problem, remedy)
	}
	t.Skipf("%s: run `%s`", problem, remedy)
}

func file(t testing.TB, elem ...string) string {
	t.Helper()
	path := Path(elem...)
	if _, err := os.Stat(path); err != nil {
		Missing(t, "stock OVN is not installed ("+err.Error()+")", Install)
	}
	return path
}
