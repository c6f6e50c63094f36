package guide

import (
	"regexp"
	"strings"
)

// A block is a fenced one, with the nearest heading above it.
type block struct{ heading, language, text string }

// blocksOf also finds those that are indented under an item of a list.
func blocksOf(markdown string) (blocks []block) {
	var heading, indent string
	isOpen := false
	for line := range strings.Lines(markdown) {
		before, language, hasFence := strings.Cut(line, "```")
		isFence := hasFence && strings.TrimSpace(before) == ""
		switch {
		case isFence && isOpen:
			isOpen = false
		case isFence:
			isOpen, indent = true, before
			blocks = append(blocks, block{heading: heading, language: strings.TrimSpace(language)})
		case isOpen:
			blocks[len(blocks)-1].text += strings.TrimPrefix(line, indent)
		case strings.HasPrefix(line, "#"):
			heading = strings.Trim(line, "# \n")
		}
	}
	return blocks
}

// A step is a command, and the output that the guide shows. Its host is empty after the prompt "$".
type step struct{ host, command, shown string }

var prompt = regexp.MustCompile(`^(?:\$|([a-z][a-z0-9]*)#) +`)

// isComplete reports whether a shell would run the command, and not ask for another line.
func isComplete(command string) bool {
	if strings.Contains(command, "<<END") {
		return strings.HasSuffix(command, "\nEND\n")
	}
	return !strings.HasSuffix(command, "\\\n") && !strings.HasSuffix(command, "|\n")
}

func stepsOf(console string) (steps []step) {
	for line := range strings.Lines(console) {
		last := len(steps) - 1
		found := prompt.FindStringSubmatch(line)
		switch {
		case last >= 0 && !isComplete(steps[last].command):
			steps[last].command += line
		case found != nil:
			steps = append(steps, step{host: found[1], command: line[len(found[0]):]})
		case last >= 0:
			steps[last].shown += line
		}
	}
	return steps
}

// changing is what differs from run to run.
var changing = regexp.MustCompile(strings.Join([]string{
	`kiln1\.\S+`, // a token
	`\bv\d+\.\d+\.\d+[\w.+-]*`,
	`\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`,
	`\b\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d\S*)?)?`,
	`\b\d\d:\d\d:\d\d\b`,
	`\b(\d+[hm])*\d+(\.\d+)?(m|s|ms)\b`,
	`\b\d+ (flows|rows|times|tunnels|ports|probes|objects)\b`,
	`\((netdev|system)\)`,                               // the datapath
	`\b((leader|follower|candidate) )?true \d+ \d+ \S+`, // the rest of a member's line
	`\b(term|entry) \d+`,
}, "|"))

func words(text string) string {
	// A star marks whichever host leads.
	text = strings.ReplaceAll(text, "*", "")
	return changing.ReplaceAllString(strings.Join(strings.Fields(text), " "), "_")
}

// matches reports whether the output is what is shown, where "..." stands for any text.
func matches(output, shown string) bool {
	var parts []string
	for part := range strings.SplitSeq(shown, "...") {
		parts = append(parts, regexp.QuoteMeta(words(part)))
	}
	return regexp.MustCompile("^" + strings.Join(parts, ".*") + "$").MatchString(words(output))
}
