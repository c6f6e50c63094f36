package objects

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"github.com/go-json-experiment/json"
)

// marshalObject writes apiVersion and kind ahead of body's own fields.
func marshalObject[T any](kind Kind, body *T) ([]byte, error) {
	return json.Marshal(struct {
		APIVersion string `json:"apiVersion"`
		Kind       Kind   `json:"kind"`
		Body       *T     `json:",embed"`
	}{kind.APIVersions()[0], kind, body}, json.Deterministic(true))
}

// A Column is one of `kiln get`.
type Column[T Object] struct {
	Heading string
	// Cell may return nothing. Only that of the last column may have spaces.
	Cell func(T) string
}

func nameColumn[T Object]() Column[T] {
	return Column[T]{"NAME", func(o T) string { return o.Key().Path() }}
}

func sourceColumn[T Object]() Column[T] {
	return Column[T]{"SOURCE", func(o T) string { return string(o.Metadata().Origin) }}
}

func statusColumn[T Object]() Column[T] {
	return Column[T]{"STATUS", func(o T) string { return readiness(ConditionsOf(o)) }}
}

// Columns returns the headings of a table of objects of the kind.
func (k Kind) Columns() (headings []string) {
	for _, column := range k.Resource().Columns {
		headings = append(headings, column.Heading)
	}
	return headings
}

// Cells returns an object's row under the Columns of its kind. No cell is empty.
func Cells(object Object) (cells []string) {
	for _, column := range object.Key().Kind.Resource().Columns {
		cells = append(cells, cmp.Or(column.Cell(object), "-"))
	}
	cells[len(cells)-1] = withFlaws(cells[len(cells)-1], object.Metadata())
	return cells
}

// withFlaws adds what no condition says, as the kind has none or no controller has written them yet.
func withFlaws(cell string, meta *Meta) string {
	cause := cmp.Or(Summarize(meta.Flaws), meta.RefusedEdit)
	if cause == "" || strings.Contains(cell, string(ReasonInvalid)) {
		return cell
	}
	return fmt.Sprintf("%s; %s: %s", cell, ReasonInvalid, cause)
}

// counts shortens what is too long to read, such as the size of a /64.
func counts(perFamily ...*Count) string {
	var texts []string
	for _, n := range perFamily {
		switch {
		case n == nil:
		case *n >= 1<<32:
			texts = append(texts, fmt.Sprintf("%.1e", *n))
		default:
			texts = append(texts, fmt.Sprintf("%.0f", *n))
		}
	}
	return strings.Join(texts, ",")
}

// summary gives the object's state and each distinct thing that is wrong with it.
func summary(conditions Conditions, ready bool) string {
	var parts []string
	if ready && !conditions.Get(ConditionReady).IsOfHost() {
		parts = append(parts, "Ready")
	}
	for _, c := range conditions {
		if text := string(c.Reason) + ": " + c.Message; c.Status == False && (len(parts) == 0 || parts[len(parts)-1] != text) {
			parts = append(parts, text)
		}
	}
	return cmp.Or(strings.Join(parts, "; "), "Pending")
}

func readiness(conditions Conditions) string {
	return summary(conditions, conditions.Get(ConditionReady).Status == True)
}

func joinBy[T any](items []T, textOf func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = textOf(item)
	}
	return strings.Join(texts, ",")
}

// JoinAddrs writes a list as annotations have it.
func JoinAddrs(addrs []netip.Addr) string { return joinBy(addrs, netip.Addr.String) }

// JoinNetworks is JoinAddrs for networks.
func JoinNetworks(networks []netip.Prefix) string { return joinBy(networks, netip.Prefix.String) }
