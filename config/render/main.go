// Render writes the chart's files that follow from the code, and the plain manifests that follow from the chart.
package main

//go:generate go run .

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"kiln/agent/objects/kubernetes"
	"kiln/config"
)

const header = "# Made by `go generate ./config/...`. Do not edit.\n"

// A file's path is below config.
type file struct {
	path  string
	write func(*bytes.Buffer) error
}

// files has each after those that it is made from.
var files = []file{
	{"chart/definitions.yaml", func(w *bytes.Buffer) error { return kubernetes.WriteDefinitions(w) }},
	{"chart/facts.yaml", func(w *bytes.Buffer) error { return kubernetes.WriteChartFacts(w, config.Names()) }},
	{"kubernetes/central.yaml", plain("mode=central")},
	{"kubernetes/zones.yaml", plain("mode=zones")},
	{"kubernetes/clean.yaml", plain("clean=true")},
}

func plain(value string) func(*bytes.Buffer) error {
	return func(w *bytes.Buffer) error {
		helm, err := exec.Command("../../e2e/setup/helm").Output()
		if err != nil {
			return fmt.Errorf("e2e/setup/helm: %w", err)
		}
		cmd := exec.Command(strings.TrimSpace(string(helm)), "template", "kiln", "../chart", "--namespace=kube-system",
			"--set=definitions=false", "--set", value)
		cmd.Stdout = w
		cmd.Stderr = os.Stderr
		return cmd.Run()
	}
}

func (f file) content() ([]byte, error) {
	text := bytes.NewBufferString(header)
	err := f.write(text)
	return text.Bytes(), err
}

func main() {
	for _, f := range files {
		content, err := f.content()
		if err == nil {
			err = os.WriteFile(filepath.Join("..", f.path), content, 0o644)
		}
		if err != nil {
			log.Fatalf("%s: %v", f.path, err)
		}
	}
}
