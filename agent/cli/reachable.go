package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kiln/agent/plan"
	verdicts "kiln/agent/reach"
)

// A reachAnswer has the connections of a question. Blocked is filled only on request.
type reachAnswer struct {
	Allowed []verdicts.Group `json:"allowed"`
	Blocked []verdicts.Group `json:"blocked,omitempty"`
	Notes   []string         `json:"notes"`
}

type reachOptions struct {
	format             outputFormat
	from, to, filename string
	ports              []string
	showsBlocked       bool
}

func reachCommand() *cobra.Command {
	var o reachOptions
	cmd := &cobra.Command{
		Use: "reach {END | --to END | --from END}", Short: "Show who can reach an end, and what it can reach", Args: cobra.MaximumNArgs(1),
		Long: "Show who can reach an end and what it can reach, on which ports, and by which rule. No packet is sent.\n\n" +
			"An END is a Pod or a machine as NAMESPACE/NAME, NAMESPACE/*, NAMESPACE/KEY=VALUE, node/NAME, a logical port,\n" +
			"switch/NAME, an address or a network, or outside. A destination may be service/NAMESPACE/NAME.",
		Example: "  kiln reach --to shop/db\n  kiln reach --from shop/app=web --to outside --port tcp/443",
		RunE:    withReach(o.run),
	}
	cmd.Flags().StringVar(&o.from, "from", "", "only connections from this `END`")
	cmd.Flags().StringVar(&o.to, "to", "", "only connections to this `END`")
	cmd.Flags().StringSliceVar(&o.ports, "port", nil, "only these `PORTS`, such as 80, udp/53, tcp/8000-8999 or icmp")
	cmd.Flags().BoolVar(&o.showsBlocked, "blocked", false, "also show what does not get there, and why")
	cmd.Flags().VarP(once{&o.filename}, "filename", "f", "work without a cluster, on the manifests in this `DIR`")
	o.format.addFlag(cmd)
	addReachFlags(cmd)
	return cmd
}

func (o *reachOptions) run(r *reach, args []string) error {
	ends := [][2]string{{o.from, o.to}}
	switch {
	case len(args) == 1 && o.from+o.to == "":
		ends = [][2]string{{"", args[0]}, {args[0], ""}}
	case len(args) == 1 || o.from+o.to == "":
		return errors.New("expected one end, or else --to, --from or both")
	}
	ports, err := verdicts.ParsePorts(o.ports)
	if err != nil {
		return err
	}
	analysis, notes, err := o.analyze(r)
	if err != nil {
		return err
	}
	answer := reachAnswer{Allowed: []verdicts.Group{}, Notes: append(notes, analysis.Caveats()...)}
	var parts []reachAnswer
	for _, pair := range ends {
		if len(ends) > 1 && verdicts.IsService(pair[0]) {
			continue
		}
		part, err := o.ask(analysis, pair[0], pair[1], ports)
		if err != nil {
			return err
		}
		parts = append(parts, part)
		answer.Allowed = append(answer.Allowed, part.Allowed...)
		answer.Blocked = append(answer.Blocked, part.Blocked...)
	}
	return o.format.print(r.cmd.OutOrStdout(), answer, func(w io.Writer) {
		for i, part := range parts {
			printReach(w, ends[i], part)
		}
		printNotes(w, answer.Notes)
	})
}

func (o *reachOptions) ask(a *verdicts.Analysis, from, to string, ports []verdicts.PortRange) (answer reachAnswer, _ error) {
	q, err := a.Ask(from, to)
	if err != nil {
		return answer, err
	}
	q.Ports = ports
	answer.Allowed, err = a.Allowed(q)
	if err != nil || !o.showsBlocked {
		return answer, err
	}
	answer.Blocked, err = a.BlockedBehind(q)
	if err != nil || q.Via != "" {
		return answer, err
	}
	direct, err := a.Blocked(q)
	answer.Blocked = append(direct, answer.Blocked...)
	slices.SortStableFunc(answer.Blocked, func(a, b verdicts.Group) int { return strings.Compare(a.Why, b.Why) })
	return answer, err
}

func (o *reachOptions) analyze(r *reach) (*verdicts.Analysis, []string, error) {
	var c plan.Cluster
	var model *plan.Model
	var notes []string
	var err error
	if o.filename != "" {
		model, notes, err = offlineModel(r.cmd, o.filename)
	} else {
		c, err = r.cluster()
	}
	if err == nil && c.IsManager {
		model = plan.NewModel(c.Settings, c.Network)
	}
	if err == nil && model != nil {
		c.Network, err = model.Settle(r.ctx())
	}
	if err != nil {
		return nil, nil, err
	}
	gaps := c.Notes()
	if model != nil {
		gaps = model.Notes()
	}
	analysis, err := verdicts.NewSpace().Analyze(r.ctx(), c.Network)
	return analysis, append(gaps, notes...), err
}

func printReach(w io.Writer, ends [2]string, answer reachAnswer) {
	var words []string
	for i, word := range []string{"from", "to"} {
		if ends[i] != "" {
			words = append(words, word, ends[i])
		}
	}
	heading := strings.Join(words, " ")
	if len(answer.Allowed) == 0 {
		say(w, "No connection gets through %s.", heading)
	}
	printGroups(w, heading, "+", answer.Allowed)
	printGroups(w, fmt.Sprint("not ", heading), "-", answer.Blocked)
}
