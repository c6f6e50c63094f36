package health

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// OfSeverity returns the problems that have a severity.
func OfSeverity(problems []Problem, severity Severity) []Problem {
	return slices.DeleteFunc(slices.Clone(problems), func(p Problem) bool { return cmp.Or(p.Severity, Fault) != severity })
}

var particulars = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b[0-9a-f]*[0-9][0-9a-f]*\b`)

// Pattern returns a message without its quotations and numbers, which is alike for problems of one kind.
func Pattern(message string) string { return particulars.ReplaceAllLiteralString(message, "…") }

// Printable makes a tenant's or another host's text safe for a terminal, and keeps it on one line.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

// Clip returns printable text of at most limit bytes.
func Clip(text string, limit int) string {
	const mark = "..."
	text = Printable(text)
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit-len(mark)], "") + mark
	}
	return text
}

// Sample returns at most limit of the problems, in their order. It takes from each kind
// of problem and each namespace in turn, so that a flood of one does not hide the others.
func Sample(problems []Problem, limit int) []Problem {
	type source struct{ namespace, pattern string }
	return Share(problems, limit, func(p Problem) source {
		_, path, _ := strings.Cut(p.Subject, `"`)
		namespace, _, isNamespaced := strings.Cut(path, "/")
		if !isNamespaced {
			namespace = ""
		}
		return source{namespace: namespace, pattern: Pattern(p.Message)}
	})
}

// Share returns at most limit of the items, in their order, with an equal share for each group that needs it.
func Share[T any, G comparable](items []T, limit int, groupOf func(T) G) []T {
	if len(items) <= limit {
		return items
	}
	sizes := map[G]int{}
	turns := make([]int, len(items))
	places := make([]int, len(items))
	for i, item := range items {
		group := groupOf(item)
		turns[i] = sizes[group]
		sizes[group]++
		places[i] = i
	}
	slices.SortStableFunc(places, func(a, b int) int { return cmp.Compare(turns[a], turns[b]) })
	places = places[:limit]
	slices.Sort(places)
	chosen := make([]T, limit)
	for i, place := range places {
		chosen[i] = items[place]
	}
	return chosen
}
