package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kiln/agent/cli"
)

func TestConfigCheckSaysWhatTheControllerWould(t *testing.T) {
	subnet := func(name, spec string) string {
		return "---\n{apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: " + name + "}, spec: {" + spec + "}}\n"
	}
	blue := subnet("blue", "cidrBlock: '10.1.0.0/24,fd00:1::/64'")
	edge, err := os.ReadFile("../../config/examples/edge/edge.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		manifest, flag string
		status         int
		want           string
	}{
		{blue, "", 0, "1 objects"},
		{blue, "--observe-file=" + t.TempDir() + "/records", 0, "ok: "},
		{blue, "--observe-file=" + t.TempDir() + "/none/records", 1, "/none cannot be written: no such file"},
		{blue, "--observe-file=check_test.go/records", 1, "observe-file: the directory check_test.go cannot be written: not a directory"},
		{blue, "--observe-file=/proc/self/records", 1, "the directory /proc/self cannot be written"},
		{blue, "--observe-file=" + t.TempDir(), 1, "is not a plain file"},
		{"\n", "", 0, "a.yaml: it is empty"},
		{string(edge), "", 0, "ok: "},
		{subnet("far", "cidrBlock: 10.1.0.0/24, gatewayType: centralized, gatewayNode: other"), "", 0, "ok: "},
		{subnet("join", "cidrBlock: 100.64.0.0/16, mtu: 1400"), "", 0, `a.yaml:2: Subnet "join": not implemented`},
		{blue + subnet("red", "cidrBlock: 10.1.0.128/25"), "", 1, `a.yaml:4: Subnet "red": it overlaps the Subnet blue`},
		{blue + subnet("red", "cidrBlock: 'fd00:1::/80'"), "--role=db,manager", 1, `Subnet "red": it overlaps the Subnet blue`},
		{subnet("red", "cidrBlock: 10.16.1.0/24"), "", 1, "it overlaps the Subnet"},
		{subnet("red", "cidrBlock: 10.1.0.0/24, vpc: none"), "", 1, "there is no Vpc none"},
		{subnet("red", "cidrBlock: 10.1.0.0/24, privat: true"), "", 1, "spec.privat: there is no such field"},
		{subnet("red", "cidrBlock: 10.96.0.0/24"), "", 1, "which is for Services"},
		{subnet("red", "cidrBlock: 198.51.100.0/25"), "--encap-ip=198.51.100.1", 1, "where the Node h is"},
		{subnet("ovn-default", "cidrBlock: 10.20.0.0/16"), "", 0, "ok: "},
		{subnet("ovn-default", "cidrBlock: 10.20.0.0/16"), "--pod-cidr=10.20.0.0/16", 0, "ok: "},
		{subnet("ovn-default", "cidrBlock: 10.20.0.0/16"), "--pod-cidr=10.21.0.0/16", 1, "pod-cidr: 10.21.0.0/16 is not in force"},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "a.yaml"), []byte(c.manifest), 0o600); err != nil {
			t.Fatal(err)
		}
		args := []string{"kiln", "config", "check", "--config", os.DevNull, "--name=h", "--manifests", dir}
		args = append(args, strings.Fields(c.flag)...)
		if !strings.HasPrefix(c.flag, "--role") {
			args = append(args, "--role=all")
		}
		var out strings.Builder
		if status := cli.Main(args, &out, &out); status != c.status || !strings.Contains(out.String(), c.want) {
			t.Errorf("%.200s%s: got %d and %q, want %d and %q", c.manifest, c.flag, status, &out, c.status, c.want)
		}
	}
}
