package overview

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/health"
)

// These keep a large cluster on one screen.
const (
	mostLines        = 12
	mostProblemLines = 8
	mostNames        = 100
)

// certificateNotice is how long before its end a certificate gets attention, as in `kiln diagnose`.
const certificateNotice = 14 * 24 * time.Hour

// Print writes a table with tabs. Unless all is set, it sums up the hosts of a large cluster that need no attention.
func (c *Cluster) Print(w io.Writer, now time.Time, all bool) {
	c.printCounts(w)
	fmt.Fprintln(w, "\nHOST\tSTATE\tROLES\tVERSION\tCERTIFICATE\tFAULTS")
	listed, rest := c.Hosts, []Host(nil)
	if !all && len(c.Hosts) > mostLines {
		listed, rest = c.choose(now)
	}
	for _, h := range listed {
		printLine(w, h, now)
	}
	alike := groupBy(rest, func(h Host) string { return fmt.Sprint(h.State, h.Roles, h.Zone, h.Version, h.trouble(now)) })
	for _, group := range alike {
		printLine(w, sumOf(group), now)
	}
	printUnlisted(w, rest, now)
	c.printProblems(w, all)
	for _, what := range c.Unchecked {
		fmt.Fprintln(w, "\nNot checked:", health.Printable(what))
	}
}

func (c *Cluster) printCounts(w io.Writer) {
	var counts []string
	for _, group := range groupBy(c.Hosts, func(h Host) string { return string(h.State) }) {
		counts = append(counts, fmt.Sprint(len(group), " ", group[0].State))
	}
	fmt.Fprintf(w, "%s: %s\n", hostCount(len(c.Hosts)), strings.Join(counts, ", "))
}

func hostCount(n int) string {
	if n == 1 {
		return "1 host"
	}
	return fmt.Sprint(n, " hosts")
}

// groupBy keeps the order in which the keys first occur.
func groupBy[T any](items []T, keyOf func(T) string) (groups [][]T) {
	places := map[string]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, exists := places[key]; !exists {
			places[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], item)
	}
	return groups
}

func (h Host) needsAttention(now time.Time) bool {
	endsSoon := !h.CertificateEnd.IsZero() && h.CertificateEnd.Sub(now) < certificateNotice
	return h.trouble(now) != "" || endsSoon || h.State == NoChassis
}

// choose gives a line of its own to each central host, and then to those that need attention while there is room.
func (c *Cluster) choose(now time.Time) (listed, rest []Host) {
	for _, h := range c.Hosts {
		if h.IsCentral() || h.needsAttention(now) && len(listed) < mostLines {
			listed = append(listed, h)
		} else {
			rest = append(rest, h)
		}
	}
	return listed, rest
}

// sumOf has the certificate that ends first.
func sumOf(group []Host) Host {
	sum := group[0]
	if len(group) > 1 {
		sum.Name = "(" + hostCount(len(group)) + ")"
	}
	for _, h := range group[1:] {
		sum.Faults += h.Faults
		if sum.CertificateEnd.IsZero() || !h.CertificateEnd.IsZero() && h.CertificateEnd.Before(sum.CertificateEnd) {
			sum.CertificateEnd = h.CertificateEnd
		}
	}
	return sum
}

func printLine(w io.Writer, h Host, now time.Time) {
	faults := "-"
	if h.State == Ready || h.State == NotReady || h.Faults > 0 {
		faults = fmt.Sprint(h.Faults)
	}
	fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", h.Name, h.State, rolesOf(h), cmp.Or(h.Version, "-"), certificateOf(h, now), faults)
}

// rolesOf stars those in which the host leads or writes.
func rolesOf(h Host) string {
	var roles []string
	if h.Zone {
		roles = append(roles, "zone")
	}
	for _, role := range h.Roles {
		switch {
		case h.Zone && role != "manager":
		case slices.Contains(h.Active, role) || role == "db" && h.Raft == "leader":
			roles = append(roles, role+"*")
		default:
			roles = append(roles, role)
		}
	}
	return cmp.Or(strings.Join(roles, ","), "-")
}

func certificateOf(h Host, now time.Time) string {
	day := h.CertificateEnd.UTC().Format(time.DateOnly)
	switch left := h.CertificateEnd.Sub(now); {
	case h.CertificateEnd.IsZero():
		return "-"
	case left < 0:
		return "ENDED " + day
	case left < certificateNotice:
		return "ENDS " + day
	}
	return "until " + day
}

// printUnlisted names the hosts that need attention and got no line.
func printUnlisted(w io.Writer, rest []Host, now time.Time) {
	const namesPerLine = 10
	rest = slices.DeleteFunc(slices.Clone(rest), func(h Host) bool { return !h.needsAttention(now) })
	reasonOf := func(h Host) string {
		if h.State == NoChassis {
			return "with no chassis"
		}
		return cmp.Or(h.trouble(now), "with a certificate that ends soon")
	}
	for _, group := range groupBy(rest, reasonOf) {
		fmt.Fprintf(w, "\nFurther hosts %s:\n", reasonOf(group[0]))
		for line := range slices.Chunk(namesOf(group[:min(len(group), mostNames)]), namesPerLine) {
			fmt.Fprintln(w, " ", strings.Join(line, " "))
		}
		if len(group) > mostNames {
			fmt.Fprintf(w, "  and %d more, which --all lists\n", len(group)-mostNames)
		}
	}
}

func namesOf(hosts []Host) (names []string) {
	for _, h := range hosts {
		names = append(names, h.Name)
	}
	return names
}

// A remark is one thing that one host has to say.
type remark struct{ host, text string }

func (c *Cluster) printProblems(w io.Writer, all bool) {
	var obstacles, faults, notices []remark
	for _, fault := range c.Faults {
		obstacles = append(obstacles, remark{host: "the cluster", text: health.Printable(fault)})
	}
	for _, h := range c.Hosts {
		switch {
		case h.Detail == "":
		case h.State == Silent || h.State == NotReady:
			obstacles = append(obstacles, remark{host: h.Name, text: h.Detail})
		default:
			notices = append(notices, remark{host: h.Name, text: h.Detail})
		}
		for _, p := range h.Problems {
			r := remark{host: h.Name, text: p.Subject + ": " + p.Message}
			if p.Severity == health.Notice {
				notices = append(notices, r)
			} else {
				faults = append(faults, r)
			}
		}
	}
	printRemarks(w, "Faults", append(obstacles, faults...), all, mostProblemLines)
	printRemarks(w, "Notices", notices, all, mostProblemLines/2)
}

// printRemarks says once what several hosts say.
func printRemarks(w io.Writer, title string, remarks []remark, all bool, room int) {
	groups := groupBy(remarks, func(r remark) string { return r.text })
	if len(groups) > 0 {
		fmt.Fprintf(w, "\n%s:\n", title)
	}
	for i, group := range groups {
		if i == room && !all {
			fmt.Fprintf(w, "  and %d more, which --all shows\n", len(groups)-room)
			return
		}
		var hosts []string
		for _, r := range group {
			hosts = append(hosts, r.host)
		}
		fmt.Fprintf(w, "  %s: %s\n", chassis.Some(slices.Compact(hosts)), group[0].text)
	}
}
