package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"kiln/agent/objects"
)

var errKubernetes = errors.New("the objects are in Kubernetes: use kubectl")

// readObjects returns those that are good, and the faults of the others.
func readObjects(cmd *cobra.Command, path string) (list []objects.Object, faults error) {
	files := readManifests(cmd, path)
	var source objects.Source
	for _, fault := range files.Parse(&source) {
		faults = errors.Join(faults, fmt.Errorf("%s: %s", fault.Place(), fault.Message))
	}
	for _, d := range source.Manifests {
		list = append(list, d.Object)
	}
	return list, faults
}

func applyCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use: "apply -f FILE", Short: "Create or replace objects in the embedded store", Args: cobra.NoArgs,
		RunE: withReach(func(r *reach, _ []string) error {
			list, failures := readObjects(r.cmd, path)
			store, err := r.store()
			if err != nil {
				return errors.Join(failures, err)
			}
			for _, object := range list {
				if err := store.Apply(r.ctx(), object); err != nil {
					failures = errors.Join(failures, err)
				} else {
					fmt.Fprintln(r.cmd.OutOrStdout(), "applied", object.Key())
				}
			}
			return failures
		}),
	}
	cmd.Flags().StringVarP(&path, "filename", "f", "", "a `FILE` or a directory of manifests, or - for standard input")
	_ = cmd.MarkFlagRequired("filename")
	addReachFlags(cmd)
	return cmd
}

func deleteCommand() *cobra.Command {
	var path, namespace string
	cmd := &cobra.Command{
		Use: "delete {KIND NAME... | -f FILE}", Short: "Delete objects from the embedded store",
		RunE: withReach(func(r *reach, args []string) (failures error) {
			var keys []objects.Key
			switch {
			case path != "" && len(args) == 0:
				var list []objects.Object
				list, failures = readObjects(r.cmd, path)
				for _, object := range list {
					keys = append(keys, object.Key())
				}
			case path != "" || len(args) < 2:
				return errors.New("expected a kind and names, or -f")
			default:
				kind, err := objects.ParseKind(args[0])
				if err != nil {
					return err
				}
				for _, name := range args[1:] {
					key := kind.At(name)
					if kind.Namespaced() {
						key.Namespace = cmp.Or(key.Namespace, namespace)
					}
					keys = append(keys, key)
				}
			}
			store, err := r.store()
			if err != nil {
				return errors.Join(failures, err)
			}
			for _, key := range keys {
				err := store.Delete(r.ctx(), key, "")
				if err == nil && key.Kind == objects.KindNode {
					err = store.DeleteNode(r.ctx(), key.Name)
				}
				if errors.Is(err, objects.ErrDeclared) {
					failures = errors.Join(failures,
						fmt.Errorf("%w by a manifest or a controller's defaults, and goes when they do not have it", err))
				} else if err != nil {
					failures = errors.Join(failures, err)
				} else {
					fmt.Fprintln(r.cmd.OutOrStdout(), "deleted", key)
				}
			}
			return failures
		}),
	}
	cmd.Flags().StringVarP(&path, "filename", "f", "", "delete the objects of this `FILE`")
	cmd.Flags().StringVarP(&namespace, "namespace", "n", objects.DefaultNamespace, "the objects' `NAMESPACE`")
	addReachFlags(cmd)
	return cmd
}
