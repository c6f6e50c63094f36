// Package guide runs the commands of the manual's guides in a lab, and compares what they print with what the guide shows.
//
// It reads the blocks of the language console. A command follows the prompt "HOST# ", or "$ " for a laptop. The lines up to
// the next prompt are all of its output, in which "..." stands for any text. Times, versions, tokens and spacing may differ.
//
//	g := guide.Open(l, "install.md")
//	g.Skip("apt-get")
//	g.Follow("1. Install the package")
package guide

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kiln/e2e/lab"
)

// A Shell runs a command, and returns all that it prints. The host is nil for a laptop.
type Shell func(h *lab.Host, command string) (string, error)

// A Guide is a page of the manual, and the lab in which it is followed.
type Guide struct {
	lab          *lab.Lab
	file         string
	blocks       []block
	replacements []string
	// shells take the commands that start with their keys, and the longest key wins.
	shells map[string]Shell
}

// Open reads a file of docs.
func Open(l *lab.Lab, file string) *Guide {
	text, err := os.ReadFile(filepath.Join(lab.Root(), "docs", file))
	l.Check(err)
	g := &Guide{lab: l, file: file, blocks: blocksOf(string(text)), shells: map[string]Shell{"": onHost}}
	for _, verb := range []string{"start", "enable --now"} {
		g.Instead("systemctl "+verb+" kiln", (*lab.Host).StartUnit)
	}
	for _, verb := range []string{"stop", "disable --now"} {
		g.Instead("systemctl "+verb+" kiln", (*lab.Host).StopUnit)
	}
	g.Instead("systemctl restart kiln", func(h *lab.Host) {
		h.StopUnit()
		h.StartUnit()
	})
	return g
}

// With returns the guide with some texts replaced by others, in pairs. That covers prompts and output too.
func (g *Guide) With(replacements ...string) *Guide {
	changed := *g
	changed.replacements = slices.Concat(replacements, g.replacements)
	changed.shells = maps.Clone(g.shells)
	return &changed
}

// Divert gives a shell the commands that start with a text.
func (g *Guide) Divert(start string, shell Shell) { g.shells[start] = shell }

// Instead does something else for such commands, which the lab cannot run as they are.
func (g *Guide) Instead(start string, do func(*lab.Host)) {
	g.Divert(start, func(h *lab.Host, _ string) (string, error) {
		do(h)
		return "", nil
	})
}

// Skip leaves such commands out, as the lab has done their job.
func (g *Guide) Skip(start string) { g.Instead(start, func(*lab.Host) {}) }

// Text returns the blocks of a language under a heading, of which there must be one.
func (g *Guide) Text(heading, language string) (text string) {
	for _, b := range g.blocks {
		if b.heading == heading && b.language == language {
			text += strings.NewReplacer(g.replacements...).Replace(b.text)
		}
	}
	if text == "" {
		g.lab.Check(fmt.Errorf("%s has no %s under %q", g.file, language, heading))
	}
	return text
}

// Follow runs the commands under each heading, and returns what they have printed.
func (g *Guide) Follow(headings ...string) (printed string) {
	for _, heading := range headings {
		for _, s := range stepsOf(g.Text(heading, "console")) {
			printed += g.take(s) + "\n"
		}
	}
	return printed
}

var (
	// A command that only looks is repeated until it shows what it should. Any other runs once.
	onlyLooks = regexp.MustCompile(`^(kiln|kubectl|kubectl ko) (status|get|trace|diagnose|observe|plan|topology|exec|` +
		`cluster status|chassis list|db backups)\b|^ip netns exec `)
	// A command may fail only if the guide shows that.
	failure = regexp.MustCompile(`(?m)^(kiln: |FAULT: |command terminated )`)
)

func (g *Guide) take(s step) (output string) {
	var longest string
	for start := range g.shells {
		if strings.HasPrefix(s.command, start) && len(start) > len(longest) {
			longest = start
		}
	}
	h := g.host(s.host)
	try := func() (err error) {
		output, err = g.shells[longest](h, s.command)
		if err != nil && !failure.MatchString(s.shown) {
			return fmt.Errorf("%s: %w", g.file, err)
		}
		if !matches(output, s.shown) {
			return fmt.Errorf("%s: %sprints:\n%s\nand not:\n%s", g.file, s.command, output, s.shown)
		}
		return nil
	}
	if onlyLooks.MatchString(s.command) {
		g.lab.Await(try)
	} else {
		g.lab.Check(try())
	}
	g.lab.Logf("%s# %s%s", s.host, s.command, output)
	return output
}

func (g *Guide) host(name string) *lab.Host {
	for _, h := range g.lab.Hosts() {
		if h.Name == name {
			return h
		}
	}
	if name != "" {
		g.lab.Check(fmt.Errorf("%s: the lab has no host %s", g.file, name))
	}
	return nil
}

// ofTheMachine finds what would change the machine that runs the lab.
var ofTheMachine = regexp.MustCompile(`\b(apt-get|systemctl)\b|[\s>="']/(etc|var|usr|opt|root)\b`)

// onHost puts the host's own directories in the place of the usual ones, and back in the output.
func onHost(h *lab.Host, command string) (string, error) {
	if h == nil {
		return "", errors.New("the scenario has no laptop for: " + command)
	}
	places := []string{
		"/etc/kiln", h.Path("etc"), "/var/lib/kiln", h.Path("data"), "/var/backups", h.Path("backups"), "/run/kiln", h.Dir,
	}
	command = strings.NewReplacer(append(places, "/run/ovn", h.Dir)...).Replace(command)
	if ofTheMachine.MatchString(strings.ReplaceAll(command, filepath.Dir(h.Dir), "")) {
		return "", errors.New("the scenario must divert this, which would leave the lab: " + command)
	}
	output, err := h.Script(command)
	for pair := range slices.Chunk(places, 2) {
		output = strings.ReplaceAll(output, pair[1], pair[0])
	}
	return output, err
}
