package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"kiln/agent/northd"
	"kiln/agent/objects"
)

func TestThePagesAreCurrent(t *testing.T) {
	for name := range pages {
		present, _ := os.ReadFile(filepath.Join(directory, name))
		if string(present) != content(name) {
			t.Errorf("docs/reference/%s is outdated: run go generate ./config/reference", name)
		}
	}
}

func TestEachKindIsExplainedSomewhere(t *testing.T) {
	for _, kind := range objects.Kinds() {
		if topicOf(kind) == "" {
			t.Errorf("topics has no page for %s", kind)
		}
	}
}

// The code cannot list the options that it lacks, nor explain its own, so those two tables are written by hand.
func TestTheOptionsOnThePageOfCompatibility(t *testing.T) {
	text, err := os.ReadFile("../../docs/compatibility.md")
	if err != nil {
		t.Fatal(err)
	}
	_, lacking, isFound := strings.Cut(string(text), "### Options that do not work")
	lacking, _, _ = strings.Cut(lacking, "\n#")
	if !isFound {
		t.Fatal("the page has lost its list of options that do not work")
	}
	for _, table := range northd.Support() {
		row := regexp.MustCompile("(?m)^\\| `" + table.Name + "` .*").FindString(lacking)
		for _, option := range table.Options {
			if slices.Contains(strings.Split(row, "`"), option) {
				t.Errorf("the page says that %s of %s does not work", option, table.Name)
			}
			if strings.HasPrefix(option, "kiln-") && !strings.Contains(string(text), code(option)) {
				t.Errorf("the page does not explain %s of %s", option, table.Name)
			}
		}
	}
}
