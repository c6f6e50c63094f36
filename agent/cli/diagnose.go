package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/agent/chassis"
	"kiln/agent/diagnose"
	"kiln/agent/health"
	"kiln/agent/objects/embedded"
	"kiln/config"
	"kiln/ovsdb/sb"
)

func diagnoseCommand() *cobra.Command {
	var format outputFormat
	var zones bool
	cmd := &cobra.Command{
		Use: "diagnose", Short: "Check every tier, and say what is wrong and what to do", Args: cobra.NoArgs,
		Long: "Check every tier, and say what is wrong and what to do. On a central host it asks every node.\n" +
			"It exits with 1 if it finds a fault. A notice is a warning.",
		RunE: withReach(func(r *reach, _ []string) error {
			var audit diagnose.Report
			var err error
			if zones {
				audit, err = ask[diagnose.Report](r.cmd, agent.ZonesRoute)
			}
			if err != nil {
				return err
			}
			report := r.diagnose()
			report.Include(audit)
			report.Checked = append(report.Checked, audit.Checked...)
			if report.Pingers > 0 {
				report.Checked = append(report.Checked, fmt.Sprintf("the probes of %d pingers", report.Pingers))
			}
			report.Tidy()
			err = format.print(r.cmd.OutOrStdout(), report, func(w io.Writer) { printReport(w, report) })
			if err == nil && report.Faults() > 0 {
				err = fmt.Errorf("faults found: %d", report.Faults())
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&zones, "zones", false, "also have every zone compare its databases and its switch with a fresh computation")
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
				Check: diagnose.Readiness, Where: "this host", Cause: err.Error(),
				Remedy: "start it with `systemctl start kiln`; if that fails, `kiln config check` says why",
			})
		}
	}
	if report.Has(diagnose.Quorum) {
		report.Unchecked = append(report.Unchecked, "the other nodes, which cannot be asked without a quorum")
		return report
	}
	if err == nil {
		r.diagnoseObjects(&report)
	}
	if report.IsZone || !report.HasZones {
		r.diagnoseNetwork(&report)
	}
	if report.HasZones {
		r.diagnoseManager(&report)
	}
	return report
}

func (r *reach) diagnoseObjects(report *diagnose.Report) {
	var found diagnose.Report
	var err error
	if !isRemote(r.cmd) {
		found, err = ask[diagnose.Report](r.cmd, agent.ObjectsDiagnosisRoute)
	} else if r.mayBeStoreOfZones() {
		var store *embedded.Store
		store, err = r.store()
		if err == nil {
			found = agent.DiagnoseObjects(r.ctx(), store, "")
		}
	}
	if err != nil {
		report.Unchecked = append(report.Unchecked, "the objects: "+err.Error())
	}
	report.Include(found)
	report.Checked = append(report.Checked, found.Checked...)
	report.HasZones = report.HasZones || found.HasZones
}

// mayBeStoreOfZones is false in central mode, where the controller answers for the objects.
func (r *reach) mayBeStoreOfZones() bool {
	if r.settings["objects"] != "" {
		return true
	}
	table := sb.ChassisTable.Table.Name
	south, err := r.south(table)
	return err == nil && south.View().Data.Len(table) == 0
}

func (r *reach) diagnoseNetwork(report *diagnose.Report) {
	south, err := r.south(chassis.Tables...)
	if err != nil {
		report.Unchecked = append(report.Unchecked, "the other nodes: "+err.Error())
		if !report.Has(diagnose.Readiness, diagnose.Certificate, diagnose.OpenVSwitch) {
			report.Findings = append(report.Findings, diagnose.Finding{
				Check: diagnose.Readiness, Where: "the Southbound", Cause: err.Error(), Remedy: "run `kiln diagnose` on a central host",
			})
		}
		return
	}
	north, _ := r.north("NB_Global") // Network says what that leaves unchecked
	diagnose.Network(r.ctx(), report, north, south)
}

func (r *reach) diagnoseManager(report *diagnose.Report) {
	if r.settings["kubeconfig"] != "" && !isRemote(r.cmd) {
		// Every manager computes the same, and only Kubernetes joins them.
		if !slices.ContainsFunc(report.Roles, func(role diagnose.Role) bool { return role.Name == config.RoleManager }) {
			report.Unchecked = append(report.Unchecked, "the manager's own problems, which `kiln diagnose` shows on its host")
		}
		return
	}
	key := "sb"
	if r.settings["objects"] != "" {
		key = "objects"
	}
	store, err := r.connect(key, sb.Name, []string{sb.SBGlobalTable.Name})
	if err != nil {
		report.Unchecked = append(report.Unchecked, "the manager: "+err.Error())
		return
	}
	report.Manager(r.ctx(), store)
}

func printReport(w io.Writer, r diagnose.Report) {
	for _, f := range r.Findings {
		label, hosts := "FAULT:", ""
		if f.Warning {
			label = "warning:"
		}
		if len(f.Hosts) > 0 {
			hosts = "\n  found on: " + health.Printable(chassis.Some(f.Hosts))
		}
		where := health.Printable(f.Where)
		cause := health.Printable(f.Cause)
		fmt.Fprintf(w, "%s %s: %s%s\n  remedy: %s\n\n", label, where, cause, hosts, health.Printable(f.Remedy))
	}
	switch {
	case len(r.Findings) > 0:
	case len(r.Unchecked) > 0:
		fmt.Fprintln(w, "No fault was found, but not everything could be checked.")
	default:
		fmt.Fprintln(w, "Nothing is wrong.")
	}
	if len(r.Checked) > 0 {
		fmt.Fprintf(w, "Checked: %s.\n", strings.Join(r.Checked, "; "))
	}
	for _, what := range r.Unchecked {
		fmt.Fprintln(w, "Not checked:", health.Printable(what))
	}
}
