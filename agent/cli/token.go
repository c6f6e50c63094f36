package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kiln/agent/admission"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "token", Short: "Make, list and revoke the tokens with which hosts join"}
	for _, sub := range []*cobra.Command{tokenCreateCommand(), tokenListCommand(), tokenRevokeCommand()} {
		addLocalFlags(sub)
		cmd.AddCommand(sub)
	}
	return cmd
}

func tokenCreateCommand() *cobra.Command {
	var format outputFormat
	var invitation admission.Invitation
	var ttl time.Duration
	cmd := &cobra.Command{
		Use: "create", Short: "Print a new token, which is not shown again", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			invitation.TTL = ttl.Milliseconds()
			ticket, err := call(cmd, admission.InviteRoute, invitation)
			if err != nil {
				return err
			}
			return format.print(cmd.OutOrStdout(), ticket, func(w io.Writer) { fmt.Fprintln(w, ticket.Token) })
		},
	}
	cmd.Flags().BoolVar(&invitation.Central, "central", false, "let it make a central host")
	cmd.Flags().StringVar(&invitation.Host, "for", "", "let only the host `NAME` use it, which replaces one of that name")
	cmd.Flags().Int64Var(&invitation.Uses, "uses", 1, "how many hosts may use it")
	cmd.Flags().DurationVar(&ttl, "ttl", admission.DefaultTTL, "how long it is good, as 30m or 48h")
	format.addFlag(cmd)
	return cmd
}

func tokenListCommand() *cobra.Command {
	var format outputFormat
	cmd := &cobra.Command{
		Use: "list", Short: "Show the tokens, without their secrets", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			overview, err := call(cmd, admission.OverviewRoute, struct{}{})
			if err != nil {
				return err
			}
			return format.print(cmd.OutOrStdout(), overview.Tokens, func(w io.Writer) {
				fmt.Fprintln(w, "ID\tMAKES\tUSED\tEXPIRES\tSTATE")
				for _, t := range overview.Tokens {
					fmt.Fprintf(w, "%s\t%s\t%d of %d\t%s\t%s\n", t.ID, strings.TrimSpace(kindOfHost(t.Central)+" "+t.Host), t.Used, t.Uses,
						t.Expires.Format(time.RFC3339), stateOfToken(t))
				}
			})
		},
	}
	format.addFlag(cmd)
	return cmd
}

func kindOfHost(isCentral bool) string {
	if isCentral {
		return "central"
	}
	return "worker"
}

func stateOfToken(t admission.Ticket) string {
	switch {
	case t.Used >= t.Uses:
		return "used up"
	case time.Now().After(t.Expires):
		return "expired"
	}
	return "good"
}

func tokenRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "revoke ID...", Short: "Make tokens void; hosts that have joined stay", Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (failures error) {
			for _, text := range args {
				id := admission.IDIn(text)
				if _, err := call(cmd, admission.RevokeRoute, id); err != nil {
					failures = errors.Join(failures, fmt.Errorf("%.8s: %w", id, err))
					continue
				}
				fmt.Fprintln(cmd.OutOrStdout(), "revoked", id)
			}
			return failures
		},
	}
}
