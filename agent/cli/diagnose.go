package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/agent/chassis"
	"kiln/agent/diagnose"
)

func diagnoseCommand() *cobra.Command {
	var format outputFormat
	var zones bool
	cmd := &cobra.Command{
		Use: "diagnose", Short: "Check every tier, and say what is wrong and what to do", Args: cobra.NoArgs,
		Long: "Check every tier, and say what is wrong and what to do. On a central host it asks every node.\nIt exits with 1 if it finds more than warnings.",
		RunE: withReach(func(r *reach, _ []string) error {
			var report diagnose.Report
			var err error
			if !zones {
				report = r.diagnose()
			} else if report, err = ask[diagnose.Report](r.cmd, agent.ZonesRoute); err != nil {
				return err
			}
			report.Tidy()
			err = format.print(r.cmd.OutOrStdout(), report, func(w io.Writer) { printReport(w, report) })
			if err == nil && report.Faults() > 0 {
				err = fmt.Errorf("faults found: %d", report.Faults())
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&zones, "zones", false, "have every zone compare its databases and its switch with a fresh computation")
	format.addFlag(cmd)
	addReachFlags(cmd)
	return cmd
}

func (r *reach) diagnose() (report diagnose.Report) {
	var err error
	if !isRemote(r.cmd) {
		report, err = ask[diagnose.Report](r.cmd, agent.TopicRoute+string(chassis.TopicDiagnosis))
		if err != nil && (!isPlugin(r.cmd) || r.settings["sb"] == "") {
			report.Findings = append(report.Findings, diagnose.Finding{
				Check: diagnose.Readiness, Where: "this host", Cause: err.Error(), Remedy: "start it with `systemctl start kiln`; if that fails, `kiln config check` says why",
			})
		}
	}
	if report.Has(diagnose.Quorum) {
		report.Unchecked = append(report.Unchecked, "the other nodes, which cannot be asked without a quorum")
		return report
	}
	south, err := r.south(chassis.Tables...)
	if err != nil {
		if report.Unchecked = append(report.Unchecked, "the other nodes: "+err.Error()); report.Faults() == 0 {
			report.Findings = append(report.Findings, diagnose.Finding{Check: diagnose.Readiness, Where: "the Southbound", Cause: err.Error(), Remedy: "run `kiln diagnose` on a central host"})
		}
		return report
	}
	north, _ := r.north("NB_Global") // Network says what that leaves unchecked
	diagnose.Network(r.ctx(), &report, north, south)
	return report
}

func printReport(w io.Writer, r diagnose.Report) {
	for _, f := range r.Findings {
		fmt.Fprintf(w, "%s %s: %s\n  remedy: %s\n\n", map[bool]string{true: "warning:", false: "FAULT:"}[f.Warning], f.Where, f.Cause, f.Remedy)
	}
	if len(r.Findings) == 0 {
		fmt.Fprintln(w, "Nothing is wrong.")
	}
	if len(r.Checked) > 0 {
		fmt.Fprintf(w, "Checked: %s.\n", strings.Join(r.Checked, "; "))
	}
	for _, what := range r.Unchecked {
		fmt.Fprintln(w, "Not checked:", what)
	}
}
