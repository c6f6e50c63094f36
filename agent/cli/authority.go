package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kiln/agent/admission"
	"kiln/agent/chassis"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/agent/wait"
	"kiln/config/textfile"
	"kiln/ovsdb"
	"kiln/ovsdb/trust"
)

func pkiAdoptCommand() *cobra.Command {
	var flags pkiFlags
	var isNew bool
	var lifetime time.Duration
	cmd := &cobra.Command{
		Use: "adopt", Short: "Give a cluster that was set up by hand an authority of its own, for tokens and renewals", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			adoption := admission.Adoption{Lifetime: lifetime.Milliseconds()}
			if !isNew {
				files := trust.FilesOf(flags.dir, trust.AuthorityName)
				cert, certErr := textfile.Read(files.Cert)
				key, keyErr := textfile.Read(files.Key)
				if err := errors.Join(certErr, keyErr); err != nil {
					return fmt.Errorf("%w\ngive the --dir of `kiln pki init`, or --new to keep an outside authority beside a new one", err)
				}
				adoption.Certificate = string(cert)
				adoption.Key = string(key)
			}
			if _, err := call(cmd, admission.AdoptRoute, adoption); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "the cluster has its authority: `kiln token create` makes tokens, and `kiln pki status` "+
				"shows which certificates renew themselves")
			return nil
		},
	}
	flags.addDir(cmd)
	addLifetimeFlag(cmd, &lifetime)
	cmd.Flags().BoolVar(&isNew, "new", false, "make a new authority, and go on trusting the present ones")
	cmd.MarkFlagsMutuallyExclusive("dir", "new")
	return cmd
}

func pkiStatusCommand() *cobra.Command {
	var format outputFormat
	cmd := &cobra.Command{
		Use: "status", Short: "Show the authorities, each certificate, and whom a rotation waits for", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			overview, err := call(cmd, admission.OverviewRoute, struct{}{})
			if err != nil {
				return err
			}
			return format.print(cmd.OutOrStdout(), overview, func(w io.Writer) { printAuthorities(w, overview) })
		},
	}
	format.addFlag(cmd)
	return cmd
}

func printAuthorities(w io.Writer, v admission.Overview) {
	if len(v.Authorities) == 0 {
		fmt.Fprintln(w, "The cluster has no authority of its own. `kiln pki adopt` gives it one.")
	} else {
		fmt.Fprintln(w, "AUTHORITY\tSTATE\tENDS\tKEY ON")
		for _, a := range v.Authorities {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", a.Fingerprint.Short(), a.State, a.Expires.Format(time.DateOnly),
				strings.Join(a.Keepers, ","))
		}
		fmt.Fprintln(w, "\nNAME\tRIGHTS\tAUTHORITY\tENDS\tRENEWAL")
		for _, h := range v.Holders {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", h.Name, kindOfHost(h.Central), h.Authority.Short(), h.Expires.Format(time.RFC3339),
				renewalOf(h))
		}
	}
	if len(v.Removed) > 0 {
		fmt.Fprintln(w, "\nRemoved, and refused:", chassis.Some(v.Removed))
	}
	for _, h := range v.Holdouts {
		fmt.Fprintf(w, "The rotation waits for %s: %s\n", h.Name, h.Cause)
	}
	if v.HasRecoveryKey {
		fmt.Fprintln(w, "\nThe last recovery key that was made opens the authority in a backup.")
	} else if len(v.Authorities) > 0 {
		fmt.Fprintln(w, "\nOnly a central host's key opens the authority in a backup. `kiln pki recovery-key` makes one for you.")
	}
}

func renewalOf(h admission.HolderSummary) string {
	switch {
	case h.Unseen:
		return "its join is not finished"
	case h.Retired:
		return "its authority is retired"
	case time.Now().After(h.Expires):
		return "it has ended"
	case h.Renews:
		return "by itself"
	}
	return "by hand"
}

func pkiRotateCommand() *cobra.Command {
	var rotation admission.Rotation
	var force bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "rotate", Short: "Replace the authority, under traffic", Args: cobra.NoArgs,
		Long: "Make a new authority, have every host trust it and get a certificate from it, and then retire the old one. " +
			"Tokens become void. The cluster goes on by itself if you stop waiting.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := call(cmd, admission.RotateRoute, rotation); err != nil {
				return err
			}
			return awaitRotation(cmd, timeout, force)
		},
	}
	cmd.Flags().BoolVar(&rotation.All, "all", false, "also retire the outside authorities")
	cmd.Flags().BoolVar(&force, "force", false, "after --timeout in a step, cut off those that have not followed, and go on")
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "how long to wait for the hosts in each of the two steps")
	return cmd
}

func awaitRotation(cmd *cobra.Command, timeout time.Duration, force bool) error {
	const poll = 100 * time.Millisecond
	steps := map[admission.State]string{
		admission.Pending: "the hosts learn to trust the new authority", admission.Retiring: "the hosts get their new certificates",
		admission.Signing: "the old authority is retired",
	}
	var stage admission.State
	var giveUp time.Time
	for more := true; more; more = wait.Pause(cmd.Context(), poll) {
		v, err := call(cmd, admission.OverviewRoute, struct{}{})
		if err == nil && v.Stage != stage {
			stage, giveUp = v.Stage, time.Now().Add(timeout)
			fmt.Fprintln(cmd.OutOrStdout(), steps[stage])
		}
		switch {
		case stage == admission.Signing:
			return nil
		case time.Now().Before(giveUp) || err == nil && len(v.Holdouts) == 0:
			continue
		case err != nil:
			return err
		}
		for _, h := range v.Holdouts {
			fmt.Fprintf(cmd.OutOrStdout(), "  %s: %s\n", h.Name, h.Cause)
		}
		if !force {
			return errors.New("the rotation waits for those, and then goes on by itself; `kiln remove` or --force gives them up")
		}
		if _, err := call(cmd, admission.AdvanceRoute, stage); err != nil {
			return err
		}
	}
	return errors.New("interrupted; the rotation goes on by itself")
}

func recoveryKeyCommand() *cobra.Command {
	var replaces bool
	cmd := &cobra.Command{
		Use: "recovery-key", Short: "Print a new key that opens the authority in later backups; keep it off the hosts", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			key, err := call(cmd, admission.RecoveryKeyRoute, replaces)
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), key)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&replaces, "replace", false, "make it although there is one, which then opens no later backup")
	return cmd
}

func pkiRecoverCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use: "recover BACKUP", Short: "Give a new cluster the authority in a backup, so that the old workers trust it",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := readSecret(cmd, file)
			if err != nil {
				return fmt.Errorf("--key-file: %w", err)
			}
			sources, err := readFiles(cmd, args)
			if err != nil {
				return err
			}
			at := slices.IndexFunc(sources, func(s *ovsdb.Snapshot) bool { return s.Schema().Name == kilndb.Name })
			if at < 0 {
				return fmt.Errorf("%s has no %s.db", args[0], kilndb.Name)
			}
			adoption, err := admission.Recover(sources[at], key)
			if err == nil {
				_, err = call(cmd, admission.AdoptRoute, adoption)
			}
			if err != nil {
				return err
			}
			return finishRecovery(cmd, *adoption.Recovered)
		},
	}
	cmd.Flags().StringVar(&file, "key-file", "", "the `FILE` with what `kiln pki recovery-key` printed, or - for standard input")
	_ = cmd.MarkFlagRequired("key-file")
	return cmd
}

// finishRecovery does not wait for the workers, which never knew the authority that it retires.
func finishRecovery(cmd *cobra.Command, recovered admission.Recovered) error {
	const poll, patience = 100 * time.Millisecond, time.Minute
	var members []string
	for giveUp := time.Now().Add(patience); ; {
		v, err := call(cmd, admission.OverviewRoute, struct{}{})
		if err != nil {
			return err
		}
		signing := v.Authorities[0]
		members = signing.Keepers
		if slices.ContainsFunc(v.Holders, func(h admission.HolderSummary) bool {
			return slices.Contains(members, h.Name) && h.Authority == signing.Fingerprint
		}) {
			break
		}
		if time.Now().After(giveUp) || !wait.Pause(cmd.Context(), poll) {
			return errors.New("this host has not renewed its certificate: see `kiln status`")
		}
	}
	for _, name := range recovered.Central {
		if slices.Contains(members, name) {
			continue
		}
		if _, err := call(cmd, admission.RemoveRoute, admission.Dismissal{Name: name, Force: true}); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "removed the lost central host %s, which can join anew\n", name)
	}
	if !recovered.WasRotating() {
		if _, err := call(cmd, admission.AdvanceRoute, admission.Retiring); err != nil {
			return err
		}
	}
	fmt.Fprintln(cmd.OutOrStdout(), "the cluster has its authority back. The lost hosts could open its key: "+
		"once the workers are back, run `kiln pki rotate`, and take a backup")
	return nil
}

func unrevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "unrevoke NAME", Short: "Take the certificates of a removed host again", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := call(cmd, admission.ReinstateRoute, args[0])
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "all certificates of %s are good again\n", args[0])
			}
			return err
		},
	}
}
