package main

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/spf13/pflag"

	"kiln/agent"
	"kiln/agent/cli"
	"kiln/config"
	"kiln/e2e/stock"
)

func run(args ...string) (status int, output string) {
	var out strings.Builder
	return cli.Main(append([]string{"kiln"}, args...), &out, &out), out.String()
}

func write(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestABadSettingNamesFileLineKeyAndExpectation(t *testing.T) {
	const peers = "role: db\nname: a\nraft-addr: 127.0.0.1:1\nraft-peers: "
	for content, want := range map[string]string{
		"role: all\nraft_addr: x":                   "2: raft_addr: unknown key: expected one of role, zone, name,",
		"role: all\nraft:\n  addr: x":               "2: raft: unknown key",
		"role: [db, nod]":                           `1: role: expected db, northd, controller, node, manager or all, not "nod"`,
		"role: all\ngateway: maybe":                 `2: gateway: expected true or false, not "maybe"`,
		"role: all\ndata-dir: [a, b]":               "2: data-dir: expected a string",
		"role: all\nnode-labels: {a: b}":            "2: node-labels: expected a string with commas, or a list",
		"role: all\nencap-ip: 10.0.0":               "2: encap-ip: expected an IP address",
		"role: all\nsb-listen: ptcp:6642":           "2: sb-listen: ptcp:6642 would let anyone",
		"role: all\nnb-listen: tcp:127.0.0.1:1":     "2: nb-listen: ",
		"role: all\npod-cidr: 100.64.0.0/24":        "2: pod-cidr: 100.64.0.0/24 overlaps join-cidr",
		"role: all\nprobe-targets: udp:x":           `2: probe-targets: expected icmp:IP, tcp:IP:PORT or dns:NAME@IP, not "udp:x"`,
		"role: all\ntls-cert: x":                    "2: tls-cert: tls-cert, tls-key and tls-ca go together",
		"role: node\nmanifests: /x":                 "2: manifests: it needs the role controller",
		"role: northd\nsb: unix:/x":                 "1: role: without the role db, northd and the controller need nb",
		peers + "b=127.0.0.1:2":                     "4: raft-peers: expected this host's name, a,",
		peers + "[a=127.0.0.1:2]":                   "4: raft-peers: it has a at 127.0.0.1:2, but raft-addr is 127.0.0.1:1",
		peers + "a=127.0.0.1:1, b=127.0.0.1:1":      "4: raft-peers: two members have the address",
		"role: all\n\tname: x":                      "2: found a tab",
		"role: db\nraft-addr: 192.0.2.1:6643\n#end": "2: raft-addr: 192.0.2.1:6643 would let anyone",
		"role: all\n---\nzone: true":                "3: a second document",
		"role: all\nrole: db":                       `2: mapping key "role" already defined`,
		"\nrole":                                    "2: expected settings",
		"role: all\n#gateway: true\nname: [a,":      "3: did not find expected",
	} {
		file := write(t, "kiln.yaml", content)
		if status, out := run("config", "check", "--config", file); status != 1 || !strings.Contains(out, file+":"+want) {
			t.Errorf("%q: got status %d and %s, want %s", content, status, out, want)
		}
	}
}

func TestConfigurationsAsPeopleSaveThem(t *testing.T) {
	load := func(name, content string) (*config.Config, error) {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		config.AddFlags(flags)
		if err := flags.Set("config", write(t, name, content)); err != nil {
			t.Fatal(err)
		}
		return config.Load(flags, agent.Addresses{})
	}
	const clean = "role: controller,node,db\npod-cidr: 10.1.0.0/16,fd00:a::/64\nbgp-as: 4200000000\nbgp-neighbors: " +
		"10.0.0.1=65001\ngateway: true\n"
	want, err := load("clean.yaml", clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"windows.yaml":   "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"documents.yaml": "---\n# nothing\n---\n" + clean + "---\n",
		"typed.yaml": strings.NewReplacer(",", ", ", "=", " = ", ": ", ":\t", "fd00:a", "FD00:A", "4200000000", `"4200000000"`, "true",
			`"true"`).Replace(clean),
		"a.json": "\ufeff{\r\n\t" + `"role": ["db", "node", "controller"], "pod-cidr": "10.1.0.0/16, FD00:A::/64", "bgp-as": ` +
			`4200000000, "bgp-neighbors": ["10.0.0.1=65001"], "gateway": true}`,
		"a.toml": "\ufeff" + regexp.MustCompile(`: (.*)`).ReplaceAllString(clean, "\t= '$1'\r"),
	} {
		got, err := load(name, content)
		if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(config.Config{}),
			cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}, netip.AddrPort{})); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
	for name, content := range map[string]string{
		"half.json": "{\n\"role\": \"db\",\n\"name\": \"a", "wrong.json": "{\n\"role\": \"db\",\n\"gateway\": 7\n}",
		"half.toml": "role = 'db'\n\nname = 'a", "wrong.toml": "role = 'db'\n# [raft]\n[raft]\naddr = 'x'",
	} {
		if _, err := load(name, content); !strings.Contains(fmt.Sprint(err), name+":3: ") {
			t.Errorf("%s: the line is not named in: %v", name, err)
		}
	}
}

func TestAFlagBeatsTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	for name, content := range map[string]string{
		"a.yaml": "\ufeffrole: db\r\ninsecure: true\r\n", "a.toml": `role = ["db"]`, "a.json": `{"role": "db"}`,
	} {
		args := []string{"config", "check", "--config", write(t, name, content)}
		t.Setenv("KILN_ROLE", "")
		_, fromFile := run(args...)
		t.Setenv("KILN_ROLE", "node")
		_, fromEnvironment := run(args...)
		_, fromFlag := run(append(args, "--role", "northd,db")...)
		if !strings.Contains(fromFile, "[db]") || !strings.Contains(fromEnvironment, "[node]") ||
			!strings.Contains(fromFlag, "[db northd]") {
			t.Errorf("%s: got\n%s%s%s", name, fromFile, fromEnvironment, fromFlag)
		}
	}
}

func TestTheExamplesAreValid(t *testing.T) {
	files, _ := filepath.Glob("config/examples/*.yaml")
	pki := t.TempDir()
	run("pki", "init", "--dir", pki)
	run("pki", "issue", "--dir", pki, "a", "w1")
	for _, file := range files {
		text, _ := os.ReadFile(file)
		args := []string{"config", "check", "--config", write(t, "kiln.yaml", strings.ReplaceAll(string(text), "/etc/kiln/pki", pki))}
		if strings.Contains(string(text), "\nmanifests:") {
			args = append(args, "--manifests", "config/examples/manifests")
		}
		if status, out := run(args...); status != 0 {
			t.Errorf("%s: %s", file, out)
		}
	}
	if status, out := run("config", "check", "--config", write(t, "kiln.yaml", "role: all\nmanifests: config/examples/edge")); status != 0 {
		t.Error(out)
	}
	if len(files) < 5 {
		t.Errorf("found only %v", files)
	}
}

func TestTheTemplateIsValidAndItsDefaultsAreTheRealOnes(t *testing.T) {
	_, template := run("config", "template")
	for _, text := range []string{template, regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(template, "$1")} {
		if status, out := run("config", "check", "--config", write(t, "kiln.yaml", text)); status != 0 {
			t.Error(out)
		}
	}
	manual, _ := os.ReadFile("docs/reference/settings.md")
	for _, key := range regexp.MustCompile(`(?m)^#?([\w-]+):`).FindAllStringSubmatch(template, -1) {
		if !strings.Contains(string(manual), "`"+key[1]+"`") {
			t.Errorf("the manual lacks %s", key[1])
		}
	}
}

func TestTheDocsNameTestsThatExist(t *testing.T) {
	read := func(patterns ...string) (all string) {
		for _, pattern := range patterns {
			paths, _ := filepath.Glob(pattern)
			for _, path := range paths {
				text, _ := os.ReadFile(path)
				all += string(text)
			}
		}
		return all
	}
	tests := read("e2e/scenarios/*/*_test.go", "e2e/chart/*_test.go")
	named := regexp.MustCompile("`(Test\\w+)`").FindAllStringSubmatch(read("*.md", "docs/*.md"), -1)
	for _, name := range named {
		if !strings.Contains(tests, "func "+name[1]+"(") {
			t.Errorf("there is no %s", name[1])
		}
	}
	if len(named) == 0 {
		t.Error("the docs name no test")
	}
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		stock.Missing(t, "systemd is not installed", "sudo make test")
	}
	unit, err := os.ReadFile("config/kiln.service")
	if err != nil {
		t.Fatal(err)
	}
	// It checks that the program exists, and kiln is not installed here.
	file := write(t, "kiln.service", strings.ReplaceAll(string(unit), "=kiln ", "="+os.Args[0]+" "))
	if out, err := exec.Command("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", file).CombinedOutput(); err != nil ||
		strings.Contains(string(out), "kiln.service") {
		t.Errorf("%v: %s", err, out)
	}
	if out, err := exec.Command("systemd-analyze", "security", "--offline=true", "--threshold=45", file).CombinedOutput(); err != nil {
		t.Errorf("it is less hardened than it was: %v: %s", err, out)
	}
}

func TestCommandsSayWhenKilnIsNotRunning(t *testing.T) {
	dir := t.TempDir()
	if status, out := run("status", "--run-dir", dir); status != 1 || !strings.Contains(out, "not running here, or run-dir is not "+dir) {
		t.Errorf("got status %d and %s", status, out)
	}
	if status, out := run("version", "-o", "json"); status != 0 || !strings.Contains(out, `"version": "v`) {
		t.Errorf("got status %d and %s", status, out)
	}
}
