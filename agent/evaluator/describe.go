package evaluator

import (
	"cmp"
	"slices"
	"strings"

	"kiln/agent/reach"
)

// describe gives a line for each group. A tenant reads those of its namespace's policies, so they name nothing of the others.
func describe(groups []reach.Group, namespace string) (lines []string) {
	// A Service's ends are in the other groups too, unless only it leads there.
	if slices.ContainsFunc(groups, func(g reach.Group) bool { return len(g.Via) == 0 }) {
		groups = slices.DeleteFunc(slices.Clone(groups), func(g reach.Group) bool { return len(g.Via) > 0 })
	}
	groups = slices.Clone(groups)
	for i := range groups {
		if namespace != "" {
			groups[i].From.Text, groups[i].To.Text = conceal(groups[i].From, namespace), conceal(groups[i].To, namespace)
		}
	}
	for _, g := range groups {
		g.Via = nil
		line := strings.Join(strings.Fields(g.String()), " ")
		if !slices.Contains(lines, line) && !slices.ContainsFunc(groups, func(other reach.Group) bool { return covers(other, g) }) {
			lines = append(lines, line)
		}
	}
	if len(lines) > mostLines {
		return append(lines[:mostLines-1], "and more: see kiln plan")
	}
	return lines
}

// covers reports whether the line of one group says all that the other's does, and more.
func covers(wide, g reach.Group) bool {
	isWhole := func(g reach.Group) bool { return g.Except && len(g.Ports)+len(g.SourcePorts) == 0 }
	has := func(wide, narrow reach.Ends) bool {
		parts := strings.Split(wide.Text, ", ")
		return !slices.ContainsFunc(strings.Split(narrow.Text, ", "), func(part string) bool { return !slices.Contains(parts, part) })
	}
	isSame := isWhole(g) && has(g.From, wide.From) && has(g.To, wide.To)
	return isWhole(wide) && has(wide.From, g.From) && has(wide.To, g.To) && !isSame
}

func conceal(ends reach.Ends, namespace string) string {
	var own, others []string
	for _, name := range slices.Concat(ends.Namespaces, ends.Names) {
		switch {
		case slices.Contains(ends.Namespaces, name) && name == namespace:
			own = append(own, namespace+"/*")
		case strings.HasPrefix(name, "node/"):
			others = append(others, "Nodes")
		case strings.HasPrefix(name, namespace+"/"):
			own = append(own, name)
		default:
			others = append(others, "other namespaces")
		}
	}
	if len(ends.Networks) > 0 {
		// The text ends with those, which are nobody's secret.
		others = append(others, strings.TrimSpace(ends.Text[strings.LastIndex(ends.Text, ";")+1:]))
	}
	slices.Sort(others)
	parts := slices.Compact(others)
	if len(own) > 0 {
		parts = slices.Insert(parts, 0, reach.Shorten(own))
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing")
}
