package ui

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A query is a command that the page may run. None changes the network.
type query struct {
	// line is how it begins.
	line []string
	// flags are those that the page may add. None names a file or a remote.
	flags      []string
	mostArgs   int
	takesInput bool
}

var queries = map[string]query{
	"status":   {line: []string{"status", "--cluster", "--all", "--output=json"}},
	"diagnose": {line: []string{"diagnose", "--output=json"}},
	"object":   {line: []string{"get", "--output=yaml"}, mostArgs: 2},
	"trace":    {line: []string{"trace", "--output=json"}, flags: []string{"ipv6", "via"}, mostArgs: 4},
	"observe": {
		line:  []string{"observe", "--output=json"},
		flags: []string{"pod", "from", "to", "namespace", "address", "port", "verdict", "rule", "since", "limit"},
	},
	"plan": {line: []string{"plan", "--output=json", "--filename=-"}, flags: []string{"delete"}, takesInput: true},
}

// Lines returns each command line that the page may run, with all flags that it may add.
func Lines() (lines [][]string) {
	for _, q := range queries {
		line := slices.Clone(q.line)
		for _, flag := range q.flags {
			line = append(line, "--"+flag)
		}
		lines = append(lines, line)
	}
	return lines
}

// longestWord bounds an argument, and a flag's value.
const longestWord = 1024

// A question is what the page adds to a query.
type question struct {
	Flags map[string]string `json:"flags"`
	Args  []string          `json:"args"`
	Input string            `json:"input"`
}

// commandLine returns kiln's arguments. Nothing that the user wrote can become another flag.
func (q question) commandLine(name string) ([]string, error) {
	allowed, isKnown := queries[name]
	switch {
	case !isKnown:
		return nil, fmt.Errorf("the page has no command %.40q", name)
	case len(q.Args) > allowed.mostArgs:
		return nil, fmt.Errorf("%s takes at most %d arguments", name, allowed.mostArgs)
	case q.Input != "" && !allowed.takesInput:
		return nil, fmt.Errorf("%s takes no input", name)
	}
	line := slices.Clone(allowed.line)
	for _, flag := range slices.Sorted(maps.Keys(q.Flags)) {
		if !slices.Contains(allowed.flags, flag) {
			return nil, fmt.Errorf("%s takes no flag %.40q here", name, flag)
		}
		line = append(line, "--"+flag+"="+q.Flags[flag])
	}
	line = slices.Concat(line, []string{"--"}, q.Args)
	for _, word := range line {
		if len(word) > longestWord {
			return nil, fmt.Errorf("%.40q is longer than %d bytes", word, longestWord)
		}
		if strings.ContainsRune(word, 0) {
			return nil, errors.New("a name cannot hold the character NUL")
		}
	}
	return line, nil
}
