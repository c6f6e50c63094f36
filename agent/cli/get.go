package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/wait"
)

const connectPatience = 5 * time.Second

func getCommand() *cobra.Command {
	var (
		format                   outputFormat
		namespace, south, remote string
	)
	cmd := &cobra.Command{
		Use: "get KIND [NAME]", Short: "Show objects of a kind, such as subnets, pods or services", Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			kind, err := objects.ParseKind(args[0])
			if err != nil {
				return err
			}
			all, err := fetch(cmd, kind, cmp.Or(remote, south))
			if err != nil {
				return err
			}
			name := strings.Join(args[1:], "")
			items, table := []json.RawMessage{}, [][]string{kind.Columns()}
			for i, key := range all.Keys {
				if (name == "" || name == key.Name || name == key.Path()) && (namespace == "" || !kind.Namespaced() || namespace == key.Namespace) {
					items, table = append(items, all.Items[i]), append(table, all.Rows[i])
				}
			}
			var value any = map[string]any{"apiVersion": "v1", "kind": "List", "items": items}
			if name != "" && len(items) != 1 {
				return fmt.Errorf("expected one %s named %q, and found %d", kind, name, len(items))
			} else if name != "" {
				value = items[0]
			}
			return format.print(cmd.OutOrStdout(), value, func(w io.Writer) {
				for _, cells := range table {
					fmt.Fprintln(w, strings.Join(cells, "\t"))
				}
			})
		},
	}
	format.addFlag(cmd)
	addLocalFlags(cmd)
	addTLSFlags(cmd)
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "", "show only the objects of this `NAMESPACE`")
	cmd.Flags().BoolP("all-namespaces", "A", false, "show the objects of all namespaces, as without -n")
	cmd.Flags().StringVar(&south, "sb", "", "ask these Southbound `REMOTES` instead of the kiln on this host")
	cmd.Flags().StringVar(&remote, "objects", "", "`REMOTES` of the object store, where they differ from sb")
	return cmd
}

func fetch(cmd *cobra.Command, kind objects.Kind, remotes string) (agent.Listing, error) {
	if remotes == "" {
		return ask[agent.Listing](cmd, agent.ObjectsRoute+string(kind))
	}
	open, err := openRemotes(cmd, remotes)
	if err != nil {
		return agent.Listing{}, err
	}
	store, wake := embedded.Open(open), make(chan struct{}, 1)
	defer store.Close()
	defer store.Notify(wake)()
	for giveUp := time.Now().Add(connectPatience); !store.View().Current && time.Now().Before(giveUp); {
		if !wait.For(cmd.Context(), wake, giveUp) {
			break
		}
	}
	return agent.List(store, kind)
}
