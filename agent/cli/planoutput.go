package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/plan"
	verdicts "kiln/agent/reach"
)

// mostGroups is how many of one list a table shows.
const mostGroups = 200

// say keeps users' text from driving the terminal.
func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, health.Printable(fmt.Sprintf(format, args...)))
}

func printChanges(w io.Writer, p plan.Plan) {
	printGroups(w, "opens", "+", p.Opens)
	printGroups(w, "closes", "-", p.Closes)
	if len(p.Opens)+len(p.Closes) == 0 {
		say(w, "No connection opens or closes.")
	}
	for _, r := range p.Refused {
		say(w, "REFUSED: %s: %s", r.Object, r.Message)
	}
	for _, a := range p.Assertions {
		if a.Fails() {
			say(w, "FAILS: %v", a)
		} else if a.Outcome != objects.OutcomeHolds {
			say(w, "note: %v", a)
		}
	}
	printNotes(w, p.Notes)
}

func printNotes(w io.Writer, notes []string) {
	for _, note := range notes {
		say(w, "note: %s", note)
	}
}

// printGroups never leaves out one that was seen.
func printGroups(w io.Writer, verb, sign string, groups []verdicts.Group) {
	why, omitted := "", 0
	for i, g := range groups {
		if i >= mostGroups && g.Seen == 0 {
			omitted++
			continue
		}
		if g.Why != why {
			say(w, "%s: %s", verb, g.Why)
		}
		why = g.Why
		var remarks []string
		isOnly := func(other verdicts.Group) bool { return !slices.Equal(other.Families, g.Families) }
		if len(g.Families) == 1 && slices.ContainsFunc(groups, isOnly) {
			remarks = append(remarks, g.Families[0])
		}
		if len(g.Depends) > 0 {
			remarks = append(remarks, "depends on "+strings.Join(g.Depends, " and "))
		}
		if g.Seen == 1 {
			remarks = append(remarks, "SEEN once")
		} else if g.Seen > 0 {
			remarks = append(remarks, fmt.Sprintf("SEEN %d times", g.Seen))
		}
		if len(remarks) > 0 {
			say(w, "  %s %v  [%s]", sign, g, strings.Join(remarks, "; "))
		} else {
			say(w, "  %s %v", sign, g)
		}
	}
	if omitted > 0 {
		say(w, "  and %d more groups, which -o json lists", omitted)
	}
}
