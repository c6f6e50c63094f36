package cli

import (
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kiln/agent/db"
	"kiln/agent/wait"
	"kiln/config"
	"kiln/raft"
)

func clusterCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cluster", Short: "See and change the members of the Raft cluster"}
	cmd.AddCommand(
		clusterStatusCommand(),
		orderCommand("join IP:PORT", "Join this member and the one at that address: whichever has no data joins the other", "join",
			cobra.ExactArgs(1), awaitVote),
		orderCommand("leave", "Take this member out of the cluster", "remove", cobra.NoArgs, nil),
		orderCommand("remove NAME", "Take a member out of the cluster", "remove", cobra.ExactArgs(1), nil),
		orderCommand("transfer [NAME]", "Hand the leadership to a member, or to any other", "transfer", cobra.MaximumNArgs(1), nil),
		recoverCommand())
	return cmd
}

// orderCommand passes its argument to a route, and then the member's name to then.
func orderCommand(use, short, route string, args cobra.PositionalArgs, then func(*cobra.Command, string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: args, RunE: func(cmd *cobra.Command, args []string) error {
		var name string
		// A member may be given as in raft-peers.
		target := strings.Join(args, "")
		// Without a target, the order would be for this member.
		target = target[strings.IndexByte(target, '=')+1:]
		if target == "" && len(args) > 0 {
			return fmt.Errorf("%q names no member", args[0])
		}
		err := exchange(cmd, http.MethodPost, db.ClusterRoute+"/"+route+"?target="+url.QueryEscape(target), nil,
			func(body io.Reader) error { return json.NewDecoder(body).Decode(&name) })
		if err == nil && then != nil {
			err = then(cmd, name)
		}
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), "done")
		}
		return err
	}}
	addLocalFlags(cmd)
	return cmd
}

func awaitVote(cmd *cobra.Command, name string) error {
	const poll, reportEvery = 100 * time.Millisecond, 20
	for round := 0; ; round++ {
		survey, err := ask[raft.Survey](cmd, db.ClusterRoute)
		if err != nil || slices.ContainsFunc(survey.Members, func(m raft.MemberState) bool {
			return m.Name == name && m.Voter && m.Connected
		}) {
			return err
		}
		if round%reportEvery == 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "%s is catching up; it gets its vote by itself, even if you stop waiting\n", name)
		}
		if !wait.For(cmd.Context(), nil, time.Now().Add(poll)) {
			return cmd.Context().Err()
		}
	}
}

func clusterStatusCommand() *cobra.Command {
	var format outputFormat
	cmd := &cobra.Command{Use: "status", Short: "Show each member, and what is wrong", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			survey, err := ask[raft.Survey](cmd, db.ClusterRoute)
			if err != nil {
				return err
			}
			return format.print(cmd.OutOrStdout(), survey, func(w io.Writer) {
				fmt.Fprintln(w, "NAME\tADDRESS\tROLE\tVOTER\tTERM\tLAG\tLAST CONTACT")
				for _, m := range survey.Members {
					contact := "-"
					if m.LastContact >= 0 {
						contact = (time.Duration(m.LastContact) * time.Millisecond).String()
					}
					fmt.Fprintf(w, "%s\t%s\t%s\t%t\t%d\t%d\t%s\n", m.Name, m.Address, m.Role, m.Voter, m.Term, m.Lag, contact)
				}
				if len(survey.Problems) == 0 {
					survey.Problems = []string{"The cluster is healthy."}
				}
				fmt.Fprintf(w, "\n%s\n", strings.Join(survey.Problems, "\n"))
			})
		}}
	format.addFlag(cmd)
	addLocalFlags(cmd)
	return cmd
}

func recoverCommand() *cobra.Command {
	var confirmed bool
	cmd := &cobra.Command{
		Use: "recover", Short: "Make a cluster of one from this stopped member, when the others are gone for good", Args: cobra.NoArgs,
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := config.Lookup(cmd.Flags(), "data-dir")
		if err != nil {
			return err
		}
		recovery, err := raft.OpenRecovery(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)), dir)
		if err != nil {
			return err
		}
		defer recovery.Close()
		fmt.Fprintf(cmd.OutOrStdout(), `%s has the log up to entry %d, of %s.
Writes that only the other members had are lost, and writes that never reached a majority may take effect.
The cluster gets a new id. The other members can return only with an empty data-dir and `+"`kiln cluster join`"+`.
`, recovery.Name, recovery.LastIndex, recovery.LastWrite.Format(time.RFC3339))
		if !confirmed {
			return errors.New("nothing was changed: add --yes to recover")
		}
		if err := recovery.Commit(); err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), "done: start kiln")
		return nil
	}
	cmd.Flags().BoolVar(&confirmed, "yes", false, "recover, instead of only saying what may be lost")
	cmd.Flags().String("data-dir", config.DefaultDataDir, "the member's `DIR`")
	addLocalFlags(cmd)
	return cmd
}
