// Package stock finds the stock OVN and Open vSwitch that tests use as peers
// and oracles, and checks the other prerequisites of a test.
//
// A test whose prerequisite is missing is skipped with the command that
// supplies it. With CI=true it fails instead, so that a green run has run
// everything. The package imports nothing of kiln: any test may use it.
package stock

import (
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
const Install = "sudo e2e/setup/stock-ovn"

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
	path := filepath.Join(Dir(), filepath.Join(elem...))
	if _, err := os.Stat(path); err != nil {
		Missing(t, "stock OVN is not installed ("+err.Error()+")", Install)
	}
	return path
}
