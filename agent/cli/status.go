package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/agent/chassis"
	"kiln/agent/health"
	"kiln/agent/wait"
)

// shownProblems bounds each role's faults, and its notices, in the table.
const shownProblems = 20

// everyCondition is --wait without a value.
const everyCondition = "all"

func statusCommand() *cobra.Command {
	var (
		format  outputFormat
		awaited []string
		timeout time.Duration
		check   bool
		cluster bool
		all     bool
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use: "status [NODE]", Short: "Show the roles of the kiln on this host or on a node, and what is wrong", Args: cobra.MaximumNArgs(1),
		Example: "  kiln status --wait\n  kiln status --wait=FlowsInstalled --timeout 5m\n  kiln status --check\n  kiln status --cluster",
		RunE: withReach(func(r *reach, args []string) error {
			if asJSON {
				format = "json"
			}
			switch {
			case cluster && len(args) > 0:
				return errors.New("--cluster shows all hosts, and takes no NODE")
			case cluster:
				return r.showCluster(format, all, check)
			case all:
				return errors.New("--all goes with --cluster")
			}
			var giveUp time.Time
			if timeout > 0 {
				giveUp = time.Now().Add(timeout)
			}
			for {
				status, err := askNode[agent.Status](r, chassis.TopicStatus, strings.Join(args, ""))
				lacking := err
				if err == nil {
					lacking = unmet(status, awaited)
				}
				isLate := !giveUp.IsZero() && time.Now().After(giveUp)
				if lacking != nil && len(awaited) > 0 && !isLate && !errors.Is(lacking, errNoCondition) && wait.For(r.ctx(), nil,
					time.Now().Add(100*time.Millisecond)) {
					continue
				}
				isPlain := len(args) == 0 && len(awaited) == 0 && !check
				if err != nil && isPlain && r.settings["sb"] != "" && (isRemote(r.cmd) || isPlugin(r.cmd)) {
					return r.listChassis(format)
				} else if err != nil {
					return err
				}
				if lacking == nil && check {
					lacking = verdict(status)
				}
				return errors.Join(format.print(r.cmd.OutOrStdout(), status, func(w io.Writer) { printStatus(w, status) }), lacking)
			}
		}),
	}
	cmd.Flags().StringSliceVar(&awaited, "wait", nil,
		"wait until kiln runs and these `CONDITIONS` hold, or without a value until it is ready")
	cmd.Flags().Lookup("wait").NoOptDefVal = everyCondition
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "with --wait, fail after this time (default: never)")
	cmd.Flags().BoolVar(&check, "check", false, "exit with 1 if a role is not ready or there is a fault; notices do not count")
	cmd.Flags().BoolVar(&cluster, "cluster", false, "show every host of the cluster")
	cmd.Flags().BoolVar(&all, "all", false, "with --cluster, give each host a line, however many there are")
	cmd.MarkFlagsMutuallyExclusive("cluster", "wait")
	cmd.Flags().BoolVar(&asJSON, "json", false, "the same as -o json")
	format.addFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("json", "output")
	addReachFlags(cmd)
	return cmd
}

func verdict(s agent.Status) error {
	switch {
	case !s.Ready:
		return errors.New(s.Obstacle())
	case s.Faults() > 0:
		return fmt.Errorf("faults found: %d", s.Faults())
	}
	return nil
}

var errNoCondition = errors.New("there is no condition")

// unmet returns the first of the conditions that some role lacks.
func unmet(s agent.Status, conditions []string) (lacking error) {
	var known []string
	for _, role := range s.Roles {
		for _, c := range role.Conditions {
			known = append(known, c.Name)
			if !c.OK && lacking == nil && slices.Contains(conditions, c.Name) {
				lacking = fmt.Errorf("%s lacks %s: %s", role.Role, c.Name, c.Message)
			}
		}
	}
	hasStarted := !slices.ContainsFunc(s.Roles, func(role health.Report) bool { return len(role.Conditions) == 0 })
	for _, name := range conditions {
		if name == everyCondition && !s.Ready || !hasStarted {
			return errors.New(s.Obstacle())
		} else if name != everyCondition && !slices.Contains(known, name) {
			return fmt.Errorf("%w %q here: expected one of %s", errNoCondition, name,
				strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), ", "))
		}
	}
	return lacking
}

func readiness(ready bool) string {
	if ready {
		return "ready"
	}
	return "not ready"
}

func printStatus(w io.Writer, s agent.Status) {
	fmt.Fprintf(w, "%s is %s (kiln %s)\n\nROLE\tSTATE\tDETAIL\n", s.Name, readiness(s.Ready), s.Version)
	for _, role := range s.Roles {
		fmt.Fprintf(w, "%s\t%s\t%s\n", role.Role, readiness(role.Ready), detailOf(role, s))
		for _, c := range role.Conditions {
			if consequence := c.Name + ": " + c.Message; !c.OK && consequence != role.Obstacle() {
				fmt.Fprintf(w, "\t\t%s\n", consequence)
			}
		}
	}
	printSafeguards(w, s)
	printProblems(w, s, health.Fault, "faults, which affect packets or changes")
	printProblems(w, s, health.Notice, "notices, which do no harm")
}

func printSafeguards(w io.Writer, s agent.Status) {
	if s.Backups != nil || !s.CertificateEnd.IsZero() {
		fmt.Fprintln(w)
	}
	if !s.CertificateEnd.IsZero() {
		fmt.Fprintln(w, "The certificate is valid until", moment(s.CertificateEnd))
	}
	switch b := s.Backups; {
	case b == nil:
	case b.Newest == nil:
		fmt.Fprintln(w, "There is no backup yet. The first is due at", moment(b.Due))
	default:
		fmt.Fprintf(w, "The newest backup is of %s: %s\n", moment(b.Newest.Time), health.Printable(b.Newest.Path))
	}
}

func moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

func printProblems(w io.Writer, s agent.Status, severity health.Severity, meaning string) {
	for _, role := range append([]health.Report{{Role: "the process", Problems: s.Problems}}, s.Roles...) {
		problems := health.OfSeverity(role.Problems, severity)
		if len(problems) == 0 {
			continue
		}
		fmt.Fprintf(w, "\nProblems of %s: %s\n", role.Role, meaning)
		for _, p := range health.Sample(problems, shownProblems) {
			fmt.Fprintf(w, "  %s: %s\n", health.Printable(p.Subject), health.Printable(p.Message))
		}
		if len(problems) > shownProblems {
			fmt.Fprintf(w, "  and %d more, which -o json shows\n", len(problems)-shownProblems)
		}
	}
}

func detailOf(role health.Report, s agent.Status) string {
	switch r, c := s.Raft, s.Chassis; {
	case !role.Ready:
		return role.Obstacle()
	case role.Role == "db" && r != nil:
		return fmt.Sprintf("%s in term %d; leader %s; members %s", r.State, r.Term, cmp.Or(r.Leader, "none"),
			strings.Join(slices.Sorted(maps.Keys(r.Members)), ", "))
	case role.Role == "node" && c != nil:
		offload := ""
		if c.HardwareOffload {
			offload = ", hw-offload"
		}
		datapath := c.DatapathType + offload
		return fmt.Sprintf("chassis %s at %s; %s (%s) has %d ports, %d tunnels, %d flows", c.Name, strings.Join(c.EncapIPs, ","), c.Bridge,
			datapath, c.Ports, c.Tunnels, c.Flows)
	case role.IsActive():
		return "active"
	}
	return "standby"
}
