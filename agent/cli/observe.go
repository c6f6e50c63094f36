package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"
	"github.com/spf13/cobra"

	"kiln/agent/chassis"
	"kiln/agent/health"
	"kiln/agent/observe"
	"kiln/agent/wait"
)

// observeFlags are the parts of a query that need parsing.
type observeFlags struct {
	address, port, verdict, cause, since, until string
	dropped, allowed, follow                    bool
}

func observeCommand() *cobra.Command {
	var format outputFormat
	var q observe.Query
	var f observeFlags
	cmd := &cobra.Command{
		Use: "observe", Short: "Show the packets that were dropped and why, and the connections that were allowed", Args: cobra.NoArgs,
		Long: "Show the packets that all hosts have dropped and why, and the connections that they have allowed.\n" +
			"Drops are recorded by default. For allowed connections, set observe to all, or annotate a namespace with kiln/observe=all.",
		Example: "  kiln observe --dropped --pod default/web --since 10m\n  kiln observe --follow -n shop\n  kiln observe --rules",
		RunE: withReach(func(r *reach, _ []string) error {
			err := cmp.Or(checkObserveFlags(r.cmd), f.complete(&q))
			if err == nil && f.follow && format == "yaml" {
				err = errors.New("--follow prints text or lines of JSON, and no YAML")
			}
			if err != nil {
				return err
			}
			if f.follow {
				return r.followRecords(q, format == "json")
			}
			report, err := r.observe(q)
			if err != nil {
				return err
			}
			if len(report.Hosts) == 0 && len(report.Silent) > 0 {
				printGaps(r.cmd.ErrOrStderr(), gapsOf(q, report))
				return errors.New("no host has answered")
			}
			if q.Rules && !slices.ContainsFunc(report.Hosts, isCounting) && len(report.Hosts) > 0 {
				return errors.New("no rule is counted, as observe is off on every host that has answered")
			}
			err = format.print(r.cmd.OutOrStdout(), report, func(w io.Writer) { printObserved(w, q, report) })
			if format == "" || format == "table" {
				printGaps(r.cmd.ErrOrStderr(), gapsOf(q, report))
			}
			return err
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.dropped, "dropped", false, "only what was dropped or rejected")
	flags.BoolVar(&f.allowed, "allowed", false, "only what was allowed")
	flags.StringVar(&f.verdict, "verdict", "", "only this `VERDICT`: allowed, dropped or rejected")
	flags.StringVar(&f.cause, "cause", "", "only drops with this `CAUSE`: "+listOf(observe.Causes))
	flags.StringVar(&q.Pod, "pod", "", "only from or to this Pod or port, as `NAMESPACE/NAME` or its name alone")
	flags.StringVar(&q.From, "from", "", "only from this `POD`")
	flags.StringVar(&q.To, "to", "", "only to this `POD`")
	flags.StringSliceVarP(&q.Namespaces, "namespace", "n", nil, "only from or to these `NAMESPACES`, or Neutron's projects")
	flags.StringVar(&f.address, "address", "", "only from or to this `IP` or network, or what dialled it")
	flags.StringVar(&f.port, "port", "", "only to this `PORT`")
	flags.StringVar(&q.Protocol, "protocol", "", "only this `PROTOCOL`: tcp, udp, sctp, icmp, icmp6, arp or a number")
	flags.StringVar(&q.Service, "service", "", "only what dialled this Service, as `NAMESPACE/NAME` or its name alone")
	flags.StringVar(&q.Rule, "rule", "", "only by rules that have this `TEXT`, such as a policy's name")
	flags.StringVar(&q.Host, "host", "", "ask only the host of this `NAME`")
	flags.StringVar(&f.since, "since", "", "only since this `TIME`: an age such as 10m, or as in RFC 3339")
	flags.StringVar(&f.until, "until", "", "only until this `TIME`")
	flags.IntVar(&q.Limit, "limit", observe.DefaultLimit, "show only the newest `COUNT` records")
	flags.BoolVar(&q.Rules, "rules", false, "show how many packets each rule has decided")
	flags.BoolVarP(&f.follow, "follow", "f", false, "go on with new records, until interrupted; with -o json, one on each line")
	cmd.MarkFlagsMutuallyExclusive("dropped", "allowed", "verdict")
	takeOnce(cmd, "verdict cause pod from to address port protocol service rule host since until")
	cmd.MarkFlagsMutuallyExclusive("follow", "until")
	format.addFlag(cmd)
	addReachFlags(cmd)
	return cmd
}

func isCounting(h observe.Host) bool { return h.Scope != observe.Off }

func listOf[T ~string](values []T) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ", ")
}

func (f observeFlags) complete(q *observe.Query) (err error) {
	q.Verdict, q.Cause = observe.Verdict(f.verdict), observe.Cause(f.cause)
	if f.dropped {
		q.Verdict = observe.Dropped
	} else if f.allowed {
		q.Verdict = observe.Allowed
	}
	switch {
	case !slices.Contains([]observe.Verdict{"", observe.Allowed, observe.Dropped, observe.Rejected}, q.Verdict):
		return fmt.Errorf("--verdict: expected allowed, dropped or rejected, not %.40q", f.verdict)
	case q.Cause != "" && !slices.Contains(observe.Causes, q.Cause):
		return fmt.Errorf("--cause: expected one of %s, not %.40q", listOf(observe.Causes), f.cause)
	case q.Cause != "" && q.Verdict == observe.Allowed:
		return errors.New("--cause: an allowed connection has none")
	case q.Limit < 1 || q.Limit > observe.MostRecords:
		return fmt.Errorf("--limit: expected 1 to %d, not %d", observe.MostRecords, q.Limit)
	}
	q.Protocol, err = parseRecordedProtocol(q.Protocol)
	if err != nil {
		return err
	}
	port, err := strconv.ParseUint(f.port, 10, 16)
	if f.port != "" && (err != nil || port == 0) {
		return fmt.Errorf("--port: expected a number from 1 to 65535, not %.40q", f.port)
	}
	q.Port = uint16(port)
	q.Address, err = observe.ParseNetwork(f.address)
	if f.address != "" && err != nil {
		return fmt.Errorf("--address: expected an IP address or a network, not %.60q", f.address)
	}
	q.Since, err = parseMoment("since", f.since)
	if err != nil {
		return err
	}
	q.Until, err = parseMoment("until", f.until)
	if !q.Until.IsZero() && q.Until.Before(q.Since) {
		return fmt.Errorf("--until %s is before --since %s", f.until, f.since)
	}
	return err
}

func parseMoment(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	age, err := time.ParseDuration(text)
	if err == nil && age >= 0 {
		return time.Now().Add(-age), nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return at, fmt.Errorf("--%s: expected an age such as 10m, or a time such as 2027-01-31T12:00:00Z, not %.40q", flag, text)
	}
	return at, nil
}

func printObserved(w io.Writer, q observe.Query, report observe.Report) {
	for _, r := range report.Records {
		fmt.Fprintln(w, lineOf(r))
	}
	if !q.Rules {
		return
	}
	fmt.Fprintln(w, "PACKETS\tACTION\tOBJECT\tRULE")
	for _, c := range report.Rules {
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\n", c.Packets, health.Printable(c.Action), health.Printable(c.Object), health.Printable(c.Words))
	}
}

func clockOf(at time.Time) string {
	at = at.Local()
	if at.Format(time.DateOnly) != time.Now().Format(time.DateOnly) {
		return at.Format(time.DateTime)
	}
	return at.Format(time.TimeOnly)
}

func lineOf(r observe.Record) string {
	where := "on " + r.Host
	if r.Count > 1 {
		where += fmt.Sprintf(", %d times since %s", r.Count, clockOf(r.First))
	}
	connection := r.Connection()
	if r.From.Address.Is6() && r.From.Name != "" && r.To.Name != "" {
		connection += " over IPv6"
	}
	return health.Printable(fmt.Sprintf("%s  %s  %s  [%s]", clockOf(r.Last), connection, r.Fate(), where))
}

// gapsOf says what a report lacks.
func gapsOf(q observe.Query, report observe.Report) (gaps []string) {
	say := func(is bool, format string, args ...any) {
		if is {
			gaps = append(gaps, fmt.Sprintf(format, args...))
		}
	}
	var youngest time.Time
	scopes := map[observe.Scope][]string{}
	for _, h := range report.Hosts {
		scopes[h.Scope] = append(scopes[h.Scope], h.Name)
		if h.Since.After(youngest) {
			youngest = h.Since
		}
	}
	missed, evicted := report.Missed.For(q.Verdict)
	isWatching := len(scopes[observe.Some])+len(scopes[observe.All]) > 0
	say(q.Rules && len(report.Hosts) > 0, "the host that started last has counted since %s", clockOf(youngest))
	say(!q.Rules && len(report.Records) == 0 && len(report.Hosts) > 0,
		"no record matches; the host that started last has recorded since %s", clockOf(youngest))
	say(!q.Rules && missed > 0, "missed %d packets, which came too fast to be recorded", missed)
	say(!q.Rules && evicted > 0, "%d older records have made room for newer ones", evicted)
	say(report.Omitted > 0, "%d older records are not shown: narrow the filter, or raise --limit", report.Omitted)
	say(q.Verdict == observe.Allowed && !isWatching,
		"allowed connections are not recorded: set observe to all, or annotate a namespace with kiln/observe=all")
	say(len(scopes[observe.Off]) > 0, "observe is off on %s", chassis.Some(scopes[observe.Off]))
	say(q.Rules && len(scopes[observe.Off])+len(report.Silent) > 0, "some hosts add no counts, so a rule that is in use may show 0")
	silent := map[string][]string{}
	for _, s := range report.Silent {
		silent[s.Cause] = append(silent[s.Cause], s.Host)
	}
	for _, cause := range slices.Sorted(maps.Keys(silent)) {
		say(true, "nothing is known of %s: %s", chassis.Some(silent[cause]), cause)
	}
	return gaps
}

func printGaps(w io.Writer, gaps []string) {
	for _, gap := range gaps {
		fmt.Fprintln(w, "kiln:", health.Printable(gap))
	}
}

// followRecords prints a record again whenever its count has grown.
func (r *reach) followRecords(q observe.Query, isJSON bool) error {
	// overlap covers the time that a question takes to reach a host, and a record to be made.
	const pause, overlap = time.Second, 10 * time.Second
	gather, err := r.gatherer()
	if err != nil {
		return err
	}
	tail := observe.NewTail()
	var said []string
	var heardAll time.Time
	for isFirst := true; isFirst || wait.Pause(r.ctx(), pause); isFirst = false {
		asked := time.Now()
		if !heardAll.IsZero() {
			q.Within = time.Since(heardAll) + overlap
		}
		report, err := gather(r.ctx(), q)
		if r.ctx().Err() != nil {
			break
		} else if err != nil && isFirst {
			return err
		}
		gaps := slices.DeleteFunc(gapsOf(q, report), func(gap string) bool { return strings.HasPrefix(gap, "no record") })
		if err != nil {
			gaps = []string{err.Error()}
		} else if tail.HasHeardAll(report) {
			heardAll = asked
		}
		printGaps(r.cmd.ErrOrStderr(), slices.DeleteFunc(slices.Clone(gaps), func(gap string) bool { return slices.Contains(said, gap) }))
		said = gaps
		err = printRecords(r.cmd.OutOrStdout(), tail.News(report), isJSON)
		if err != nil {
			return err
		}
	}
	return nil
}

func printRecords(w io.Writer, records []observe.Record, isJSON bool) (err error) {
	for _, record := range records {
		if isJSON {
			err = json.NewEncoder(w).Encode(record)
		} else {
			_, err = fmt.Fprintln(w, lineOf(record))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
