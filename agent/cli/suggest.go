package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"kiln/agent/objects"
	"kiln/agent/observe"
	"kiln/agent/suggest"
)

type suggestOptions struct {
	format   outputFormat
	since    time.Duration
	isStaged bool
}

func suggestCommand() *cobra.Command {
	var o suggestOptions
	cmd := &cobra.Command{
		Use: "suggest NAMESPACE", Short: "Write the NetworkPolicies that allow what was seen in a namespace", Args: cobra.ExactArgs(1),
		Long: "Write NetworkPolicies that allow the connections which the hosts have recorded for a namespace, and no others.\n" +
			"Nothing is applied. The comments at the top say how long it was watched, and what may be missing.",
		Example: "  kiln suggest shop --staged >shop-policies.yaml",
		RunE:    withReach(func(r *reach, args []string) error { return o.run(r, args[0]) }),
	}
	cmd.Flags().VarP(&o.format, "output", "o", "print as json instead of a manifest")
	cmd.Flags().DurationVar(&o.since, "since", 0, "use only the connections of this last `TIME` (default: all that the hosts remember)")
	cmd.Flags().BoolVar(&o.isStaged, "staged", false, "write the policies as staged, so that applying them drops nothing")
	addReachFlags(cmd)
	return cmd
}

func (o suggestOptions) run(r *reach, namespace string) error {
	if o.since < 0 {
		return errors.New("--since: expected a time such as 2h")
	}
	pods, err := r.labelsOfPods()
	if err != nil {
		return err
	}
	filter := observe.Filter{Namespaces: []string{namespace}, Verdict: observe.Allowed, Within: o.since}
	report, err := r.observe(observe.Query{Filter: filter, Limit: observe.MostRecords})
	if err != nil {
		return err
	}
	coverage := suggest.CoverageOf(report, namespace, o.since, time.Now())
	// Policies made of nothing would close the whole namespace.
	switch {
	case len(report.Records) > 0:
	case len(report.Hosts) == 0:
		return errors.New("no host has answered: see `kiln status --cluster`")
	case coverage.Since.IsZero():
		return fmt.Errorf("the allowed connections of %q are not being recorded: %s", namespace, suggest.Remedy(namespace))
	default:
		return fmt.Errorf("no allowed connection of %q was seen in %v", namespace, time.Duration(coverage.Seconds)*time.Second)
	}
	s := suggest.Suggest(suggest.Input{Namespace: namespace, Records: report.Records, Pods: pods, IsStaged: o.isStaged})
	s.Notes = slices.Concat(coverage.Notes(namespace), s.Notes)
	if !coverage.IsComplete {
		fmt.Fprintln(r.cmd.ErrOrStderr(), "kiln: some connections may be missing, and these policies would drop them: read the notes")
	}
	if o.format != "json" {
		return s.WriteYAML(r.cmd.OutOrStdout())
	}
	return o.format.print(r.cmd.OutOrStdout(), suggestion{Suggestion: s, Watched: coverage}, nil)
}

type suggestion struct {
	suggest.Suggestion
	Watched suggest.Coverage `json:"watched"`
}

// labelsOfPods has those of all that a policy can select.
func (r *reach) labelsOfPods() (map[objects.Key]map[string]string, error) {
	type labelled struct {
		Meta objects.Meta `json:"metadata"`
		Spec struct {
			HostNetwork bool `json:"hostNetwork"`
		} `json:"spec"`
	}
	labels := map[objects.Key]map[string]string{}
	for _, kind := range []objects.Kind{objects.KindPod, objects.KindMachine} {
		all, err := fetchAll[labelled](r, kind)
		if err != nil {
			return nil, err
		}
		for _, o := range all {
			if !o.Spec.HostNetwork {
				labels[objects.Key{Kind: kind, Namespace: o.Meta.Namespace, Name: o.Meta.Name}] = o.Meta.Labels
			}
		}
	}
	return labels, nil
}
