package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kiln/agent/health"
	"kiln/agent/migrate"
	"kiln/agent/objects/kubernetes"
)

// migration is the flags of the command.
type migration struct {
	migrate.Cluster
	migrate.Options
	format           outputFormat
	isDryRun, isBack bool
}

func migrateCommand() *cobra.Command {
	var m migration
	kubeOVN := &cobra.Command{
		Use: "kube-ovn", Short: "Take over a running Kube-OVN cluster, or go on with that", Args: cobra.NoArgs,
		Long: "Take over a running Kube-OVN cluster, or go on with that. Install kiln's chart with the values of kube-ovn.yaml first.\n\n" +
			"--back returns to Kube-OVN until the command says that it is past the point of no return.",
		RunE: func(cmd *cobra.Command, _ []string) error { return m.run(cmd) },
	}
	flags := kubeOVN.Flags()
	flags.String("kubeconfig", "", "the cluster's `FILE` (default: as for kubectl)")
	flags.String("context", "", "the kubeconfig's context of this `NAME`")
	flags.StringVar(&m.Namespace, "kube-ovn-namespace", "kube-system", "the `NAME` of the namespace in which Kube-OVN runs")
	flags.BoolVar(&m.isDryRun, "dry-run", false, "change nothing: list what is adopted, what differs, and what stops the move")
	flags.BoolVar(&m.isBack, "back", false, "give the cluster back to Kube-OVN")
	flags.IntVar(&m.Nodes, "nodes", 0, "pause after giving kiln's agent to this `NUMBER` of further Nodes")
	flags.BoolVar(&m.KeepsWayBack, "keep-way-back", false, "pause when all Nodes have kiln's agent")
	flags.BoolVar(&m.AllowsClosing, "allow-closing", false, "move although some traffic that passes now will not")
	flags.BoolVar(&m.AdoptsIPs, "adopt-ip-objects", false, "let kiln delete the IP objects of running Pods and Nodes along with those")
	flags.IntVar(&m.MostTraces, "most-traces", 1_000_000, "the `NUMBER` of packets that the comparison may trace")
	flags.DurationVar(&m.Patience, "timeout", 5*time.Minute, "how long each step may take")
	m.format.addFlag(kubeOVN)
	for _, flag := range []string{"dry-run", "nodes", "keep-way-back", "allow-closing", "adopt-ip-objects"} {
		kubeOVN.MarkFlagsMutuallyExclusive("back", flag)
	}
	cmd := &cobra.Command{Use: "migrate", Short: "Take over another plugin's cluster"}
	cmd.AddCommand(kubeOVN)
	return cmd
}

func (m *migration) run(cmd *cobra.Command) error {
	switch {
	case m.format != "" && !m.isDryRun:
		return errors.New("--output needs --dry-run")
	case m.Nodes < 0 || m.Patience <= 0:
		return errors.New("--nodes cannot be negative, and --timeout must be positive")
	}
	kubeconfig, _ := loadKubeconfig(cmd)
	settings, err := kubeconfig.ClientConfig()
	if err != nil {
		return fmt.Errorf("kubeconfig: %w", err)
	}
	// Under the controller's name, an IP object that the command labels would pass for one that kiln made.
	settings.UserAgent = "kiln-migrate"
	m.Progress = cmd.OutOrStdout()
	m.API, err = kubernetes.NewClient(settings)
	if err != nil {
		return err
	}
	switch {
	case m.isBack:
		return m.Back(cmd.Context())
	case m.isDryRun:
		return m.dryRun(cmd)
	}
	err = m.Move(cmd.Context(), m.Options)
	if refusal, isRefused := errors.AsType[migrate.Refusal](err); isRefused {
		printFindings(m.Progress, "Stops the move", refusal.Blockers)
		printFindings(m.Progress, "Will be closed", refusal.Closed)
	} else if err != nil && !errors.Is(err, migrate.ErrLocked) {
		return fmt.Errorf("%w\nrun the command again to go on", err)
	}
	return err
}

func (m *migration) dryRun(cmd *cobra.Command) error {
	plan, err := m.Plan(cmd.Context())
	if err != nil {
		return err
	}
	err = m.format.print(cmd.OutOrStdout(), plan, func(w io.Writer) { printPlan(w, plan, m.Options) })
	if err == nil && plan.IsRefused(m.Options) {
		return migrate.Refusal{Plan: plan}
	}
	return err
}

func printPlan(w io.Writer, p *migrate.Plan, options migrate.Options) {
	counts := func(rows map[string]int) string {
		var parts []string
		for _, table := range slices.Sorted(maps.Keys(rows)) {
			parts = append(parts, fmt.Sprint(rows[table], " ", table))
		}
		return strings.Join(parts, ", ")
	}
	fmt.Fprintf(w, "Adopted in place: %s\nReplaced: %s\nCompared: %d packets\n", counts(p.Adopted), counts(p.Replaced), p.Traces)
	var reserved []migrate.Finding
	for _, name := range p.Reservations {
		reserved = append(reserved, migrate.Finding{Subject: "IP " + name, Message: "nothing runs with it, and it stays"})
	}
	printFindings(w, "Reservations", reserved)
	printFindings(w, "Will behave differently", p.Differences)
	printFindings(w, "Pods that kiln's safer defaults affect", p.Pods)
	printFindings(w, "Will be closed", p.Closed)
	printFindings(w, "Stops the move", p.Blockers)
	if !p.IsRefused(options) {
		fmt.Fprintln(w, "\nNothing stops the move.")
	}
}

func printFindings(w io.Writer, title string, list []migrate.Finding) {
	const most = 50
	if len(list) > 0 {
		fmt.Fprintf(w, "\n%s:\n", title)
	}
	for _, f := range list[:min(len(list), most)] {
		fmt.Fprintf(w, "  %s: %s\n", health.Printable(f.Subject), health.Printable(f.Message))
	}
	if len(list) > most {
		fmt.Fprintf(w, "  and %d more, which --dry-run -o json lists\n", len(list)-most)
	}
}
