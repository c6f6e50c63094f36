package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"kiln/ovsdb/trust"
)

func pkiCommand() *cobra.Command {
	var (
		dir     string
		days    uint16
		central bool
	)
	lifetime := func() time.Duration { return time.Duration(days) * 24 * time.Hour }
	start := &cobra.Command{Use: "init", Short: "Make a certificate authority", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := trust.NewAuthority(dir, lifetime())
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "made %s; keep ca.key off the hosts\n", trust.FilesOf(dir, "").CA)
			}
			return err
		}}
	issue := &cobra.Command{Use: "issue NAME...", Short: "Make or renew the certificates of hosts", Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) (failures error) {
			for _, name := range names {
				if err := trust.Issue(dir, name, central, lifetime()); err != nil {
					failures = errors.Join(failures, err)
					continue
				}
				files := trust.FilesOf(dir, name)
				fmt.Fprintf(cmd.OutOrStdout(), "%s: --tls-cert %s --tls-key %s --tls-ca %s\n", name, files.Cert, files.Key, files.CA)
			}
			return failures
		}}
	issue.Flags().BoolVar(&central, "central", false, "give full rights, instead of those of the chassis NAME")
	cmd := &cobra.Command{Use: "pki", Short: "Make a certificate authority and host certificates"}
	cmd.PersistentFlags().StringVar(&dir, "dir", "/etc/kiln/pki", "the authority's `DIR`")
	cmd.PersistentFlags().Uint16Var(&days, "days", 3650, "how long the certificate is valid")
	cmd.AddCommand(start, issue)
	return cmd
}
