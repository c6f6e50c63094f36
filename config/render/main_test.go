package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kiln/e2e/stock"
)

func helm(t *testing.T) string {
	t.Helper()
	path, err := exec.Command("../../e2e/setup/helm").Output()
	if err != nil {
		stock.Missing(t, "Helm is missing", "run e2e/setup/helm")
	}
	return strings.TrimSpace(string(path))
}

func TestTheGeneratedFilesAreCurrent(t *testing.T) {
	helm(t)
	for _, f := range files {
		wanted, err := f.content()
		if err != nil {
			t.Fatal(err)
		}
		present, _ := os.ReadFile(filepath.Join("..", f.path))
		if !bytes.Equal(present, wanted) {
			t.Errorf("config/%s is outdated: run go generate ./config/...", f.path)
		}
	}
}

func TestValuesArriveOrAreRefusedByName(t *testing.T) {
	program := helm(t)
	for values, text := range map[string]string{
		"settings: {conntrack-per-core: 1000000}":                             `"--conntrack-per-core=1000000"`,
		"node: {settings: {probe-targets: [icmp:192.0.2.1, icmp:192.0.2.2]}}": `"--probe-targets=icmp:192.0.2.1,icmp:192.0.2.2"`,
		`settings: {gateway-label: "$(HOST_IP)\"\n- x"}`:                      `"--gateway-label=$$(HOST_IP)\"\n- x"`,
		"\ufeffmode: zones\r\nnode: {settings: {gateway: true}}\r\n":          `"--gateway=true"`,
		"settings: {pod-cdir: 10.0.0.0/16}":                                   "pod-cdir is no setting of kiln",
		"central: {settings: {role: all}}":                                    "the setting role is the chart's own",
		"mode: zone":                                                          "/mode",
		"central: {replicas: 2}":                                              "/central/replicas",
		"node: {nodeselector: {}}":                                            "nodeselector",
		"apiServers: [https://192.0.2.1:6443]":                                "/apiServers/0",
		"paths: {data: /var}":                                                 "/paths/data",
		"paths: {data: /var/lib/kiln-central}":                                "the same directory",
	} {
		cmd := exec.Command(program, "template", "kiln", "../chart", "--set=definitions=false", "--values=-")
		cmd.Stdin = strings.NewReader(values)
		out, err := cmd.CombinedOutput()
		isTaken := strings.HasPrefix(text, `"--`)
		if isTaken != (err == nil) || !strings.Contains(string(out), text) {
			t.Errorf("%q should give %s: %v\n%.500s", values, text, err, out)
		}
	}
}
