package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/agent/health"
)

// shownProblems bounds each role's problems in the table.
const shownProblems = 20

func statusCommand() *cobra.Command {
	var format outputFormat
	cmd := &cobra.Command{
		Use: "status", Short: "Show the roles of the kiln on this host, and what is wrong", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := ask[agent.Status](cmd, agent.StatusRoute)
			if err != nil {
				return err
			}
			return format.print(cmd.OutOrStdout(), status, func(w io.Writer) { printStatus(w, status) })
		},
	}
	format.addFlag(cmd)
	addLocalFlags(cmd)
	return cmd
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
	for _, role := range s.Roles {
		if len(role.Problems) > 0 {
			fmt.Fprintf(w, "\nProblems of %s:\n", role.Role)
		}
		for i, p := range role.Problems {
			if i == shownProblems {
				fmt.Fprintf(w, "  and %d more, which -o json shows\n", len(role.Problems)-i)
				break
			}
			fmt.Fprintf(w, "  %s: %s\n", p.Subject, p.Message)
		}
	}
}

func detailOf(role health.Report, s agent.Status) string {
	switch r, c := s.Raft, s.Chassis; {
	case !role.Ready:
		return role.Obstacle()
	case role.Role == "db" && r != nil:
		return fmt.Sprintf("%s in term %d; leader %s; members %s", r.State, r.Term, cmp.Or(r.Leader, "none"), strings.Join(slices.Sorted(maps.Keys(r.Members)), ", "))
	case role.Role == "node" && c != nil:
		return fmt.Sprintf("chassis %s at %s; %s (%s) has %d ports, %d tunnels, %d flows", c.Name, strings.Join(c.EncapIPs, ","), c.Bridge, c.DatapathType, c.Ports, c.Tunnels, c.Flows)
	case role.Active != nil && *role.Active:
		return "active"
	}
	return "standby"
}
