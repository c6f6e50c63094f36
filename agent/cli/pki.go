package cli

import (
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"kiln/agent"
	"kiln/agent/admission"
	"kiln/ovsdb/trust"
)

// pkiFlags are those of the commands that read or write an authority's directory.
type pkiFlags struct {
	dir  string
	days uint16
}

func (f *pkiFlags) lifetime() time.Duration { return time.Duration(f.days) * 24 * time.Hour }

func (f *pkiFlags) addDir(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.dir, "dir", "/etc/kiln/pki", "the authority's `DIR`")
}

func (f *pkiFlags) add(cmd *cobra.Command) {
	f.addDir(cmd)
	cmd.Flags().Uint16Var(&f.days, "days", 3650, "how long the certificate is valid")
}

func pkiCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pki", Short: "Work with the certificate authority and the hosts' certificates"}
	cmd.AddCommand(pkiInitCommand())
	for _, sub := range []*cobra.Command{
		pkiIssueCommand(), pkiAdoptCommand(), pkiStatusCommand(), pkiRotateCommand(), recoveryKeyCommand(), pkiRecoverCommand(),
		unrevokeCommand(),
	} {
		addLocalFlags(sub)
		cmd.AddCommand(sub)
	}
	return cmd
}

func pkiInitCommand() *cobra.Command {
	var flags pkiFlags
	cmd := &cobra.Command{
		Use: "init", Short: "Make a certificate authority in a directory, for hosts that are set up by hand", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := trust.NewAuthority(flags.dir, flags.lifetime())
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "made %s; keep ca.key off the hosts\n", trust.FilesOf(flags.dir, "").CA)
			}
			return err
		},
	}
	flags.add(cmd)
	return cmd
}

func pkiIssueCommand() *cobra.Command {
	var flags pkiFlags
	var isCentral bool
	cmd := &cobra.Command{
		Use: "issue NAME...", Short: "Make or renew the certificates of hosts and programs", Args: cobra.MinimumNArgs(1),
		Long: "Make a key and a certificate for each name. The authority in --dir signs them, " +
			"or else, on a central host, the cluster's own.",
		RunE: func(cmd *cobra.Command, names []string) (failures error) {
			issue := func(name string) error { return trust.Issue(flags.dir, name, isCentral, flags.lifetime()) }
			if _, err := os.Stat(trust.FilesOf(flags.dir, trust.AuthorityName).Key); err != nil && hasOwnAuthority(cmd) {
				issue = func(name string) error { return issueByCluster(cmd, flags, name, isCentral) }
			}
			for _, name := range names {
				if err := issue(name); err != nil {
					failures = errors.Join(failures, err)
					continue
				}
				files := trust.FilesOf(flags.dir, name)
				fmt.Fprintf(cmd.OutOrStdout(), "%s: --tls-cert %s --tls-key %s --tls-ca %s\n", name, files.Cert, files.Key, files.CA)
			}
			return failures
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&isCentral, "central", false, "give full rights, instead of those of the chassis NAME")
	return cmd
}

func hasOwnAuthority(cmd *cobra.Command) bool {
	overview, _ := call(cmd, admission.OverviewRoute, struct{}{}) // without one, the directory's lack is the error
	return len(overview.Authorities) > 0
}

func issueByCluster(cmd *cobra.Command, flags pkiFlags, name string, isCentral bool) error {
	files := trust.FilesOf(flags.dir, name)
	running, err := ask[agent.Endpoints](cmd, agent.EndpointsRoute)
	if err != nil {
		return err
	}
	path, err := filepath.Abs(files.Cert)
	if err != nil {
		return err
	}
	if slices.Contains([]string{running["tls-cert"], running["tls-ca"]}, path) || name == trust.AuthorityName {
		return fmt.Errorf("%s has another use: give another name or --dir", files.Cert)
	}
	if flags.days == 0 {
		return errors.New("--days must be 1 or more")
	}
	// The cluster waits for each certificate that it has issued, so one must not be lost to a wrong --dir.
	if err := errors.Join(os.MkdirAll(flags.dir, 0o700), unix.Access(flags.dir, unix.W_OK)); err != nil {
		return fmt.Errorf("--dir %s: %w", flags.dir, err)
	}
	key, err := trust.NewKey()
	if err != nil {
		return err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return err
	}
	order := admission.Order{Name: name, Central: isCentral, Key: public, Lifetime: flags.lifetime().Milliseconds()}
	grant, err := call(cmd, admission.IssueRoute, order)
	if err != nil {
		return err
	}
	for _, cert := range trust.Certificates([]byte(grant.Certificate)) {
		if err := (trust.Signer{Certificate: cert, Key: key}).Save(files); err != nil {
			return err
		}
	}
	return trust.Replace(files.CA, []byte(grant.Authorities), 0o644)
}
