package cli

import (
	"cmp"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"io"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/agent/objects"
)

func getCommand() *cobra.Command {
	var (
		format    outputFormat
		namespace string
	)
	cmd := &cobra.Command{
		Use: "get KIND [NAME]", Short: "Show objects of a kind, such as subnets, pods or services", Args: cobra.RangeArgs(1, 2),
		RunE: withReach(func(r *reach, args []string) error {
			kind, err := objects.ParseKind(args[0])
			if err != nil {
				return err
			}
			all, err := r.fetch(kind)
			if err != nil {
				return err
			}
			name := strings.Join(args[1:], "")
			items := []json.RawMessage{}
			table := [][]string{kind.Columns()}
			for i, key := range all.Keys {
				if (name == "" || name == key.Name || name == key.Path()) &&
					(namespace == "" || !kind.Namespaced() || namespace == key.Namespace) {
					items = append(items, all.Items[i])
					table = append(table, all.Rows[i])
				}
			}
			var value any = map[string]any{"apiVersion": "v1", "kind": "List", "items": items}
			if name != "" && len(items) != 1 {
				return fmt.Errorf("expected one %s named %q, and found %d", kind, name, len(items))
			} else if name != "" {
				value = items[0]
			}
			return format.print(r.cmd.OutOrStdout(), value, func(w io.Writer) {
				for _, cells := range table {
					fmt.Fprintln(w, strings.Join(cells, "\t"))
				}
			})
		}),
	}
	format.addFlag(cmd)
	addReachFlags(cmd)
	cmd.Flags().StringVarP(&namespace, "namespace", "n", "", "show only the objects of this `NAMESPACE`")
	cmd.Flags().BoolP("all-namespaces", "A", false, "show the objects of all namespaces, as without -n")
	return cmd
}

// fetch asks the kiln on this host, which knows either store, unless remotes are given.
func (r *reach) fetch(kind objects.Kind) (agent.Listing, error) {
	if !isRemote(r.cmd) {
		return ask[agent.Listing](r.cmd, agent.ObjectsRoute+string(kind))
	}
	store, err := r.store()
	if err != nil {
		return agent.Listing{}, err
	}
	return agent.List(store, kind)
}

func fetchAll[T any](r *reach, kind objects.Kind) ([]T, error) {
	listing, err := r.fetch(kind)
	all := make([]T, len(listing.Items))
	for i, item := range listing.Items {
		err = cmp.Or(err, jsonv2.Unmarshal(item, &all[i]))
	}
	return all, err
}
