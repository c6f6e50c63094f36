package cli

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"kiln/agent/objects/manifest"
	"kiln/agent/observe"
	"kiln/agent/plan"
	verdicts "kiln/agent/reach"
	"kiln/agent/remote"
	"kiln/config"
	"kiln/config/textfile"
	"kiln/ovsdb"
)

type planOptions struct {
	format                      outputFormat
	filename, transaction, from string
	isDeletion, prunes          bool
	failOn                      []string
	seenWithin                  time.Duration
}

var failures = []string{"change", "open", "close", "seen"}

func planCommand() *cobra.Command {
	var o planOptions
	cmd := &cobra.Command{
		Use: "plan -f FILE", Short: "Show which connections a change would open and close, and change nothing", Args: cobra.NoArgs,
		Long: "Show which connections a change would open and close. Nothing is changed.\n\n" +
			"It exits with 1 if an object would be refused or an assertion broken, and with 2 for what --fail-on names.",
		Example: "  kiln plan -f policy.yaml\n  kiln plan --from main/manifests -f manifests --fail-on open",
		RunE:    withReach(func(r *reach, _ []string) error { return o.run(r) }),
	}
	flags := cmd.Flags()
	flags.VarP(once{&o.filename}, "filename", "f", "a `FILE` or a directory of manifests, or - for standard input")
	flags.StringP("namespace", "n", "", "the `NAMESPACE` of objects that name none (default: the kubeconfig's, or default)")
	flags.BoolVar(&o.isDeletion, "delete", false, "plan to delete those objects")
	flags.BoolVar(&o.prunes, "prune", false, "also plan to delete the objects that the hosts' manifests have, and these lack")
	flags.StringVar(&o.from, "from", "", "work without a cluster, and compare with the manifests in this `DIR`")
	flags.StringVar(&o.transaction, "transaction", "", "plan a Northbound transaction from this `FILE`, as ovsdb-client takes it")
	flags.StringSliceVar(&o.failOn, "fail-on", nil, "exit with 2 on a `CHANGE`: "+strings.Join(failures, ", "))
	flags.DurationVar(&o.seenWithin, "seen", time.Hour, "mark the connections that the hosts have seen within this `TIME`; 0 asks none")
	cmd.MarkFlagsOneRequired("filename", "transaction")
	cmd.MarkFlagsMutuallyExclusive("filename", "transaction")
	cmd.MarkFlagsMutuallyExclusive("delete", "prune", "transaction")
	cmd.MarkFlagsMutuallyExclusive("from", "transaction")
	o.format.addFlag(cmd)
	addReachFlags(cmd)
	return cmd
}

// once is a flag whose second value would hide the first.
type once struct{ text *string }

func (o once) String() string { return *o.text }
func (once) Type() string     { return "string" }

func (o once) Set(text string) error {
	if *o.text != "" {
		return errors.New("it is given twice: put the files into one directory")
	}
	*o.text = text
	return nil
}

func readManifests(cmd *cobra.Command, path string) *manifest.Directory {
	if path == "-" {
		return manifest.From("standard input", cmd.InOrStdin())
	}
	return manifest.ReadAny(path)
}

func readProposal(cmd *cobra.Command, path string) (manifest.Proposal, error) {
	if _, err := os.Stat(path); err != nil && path != "-" {
		return manifest.Proposal{}, err
	}
	namespace, _ := cmd.Flags().GetString("namespace")
	return readManifests(cmd, path).Propose(namespace), nil
}

func (o planOptions) run(r *reach) error {
	for _, what := range o.failOn {
		if !slices.Contains(failures, what) {
			return fmt.Errorf("--fail-on: expected one of %s, not %q", strings.Join(failures, ", "), what)
		}
	}
	if slices.Contains(o.failOn, "seen") && (o.from != "" || o.seenWithin <= 0) {
		return errors.New("--fail-on seen needs a cluster, and a time for --seen")
	}
	change := plan.Change{IsDeletion: o.isDeletion, Prunes: o.prunes || o.from != "" && !o.isDeletion}
	var err error
	if o.transaction == "" {
		change.Proposal, err = readProposal(r.cmd, o.filename)
	}
	if err != nil {
		return err
	}
	if o.transaction == "" && !change.Prunes && change.IsEmpty() {
		return errors.New("the files have no objects")
	}
	var p plan.Plan
	if o.from != "" {
		p, err = o.offline(r.cmd, change)
	} else {
		p, err = o.online(r, change)
	}
	if err != nil {
		return err
	}
	err = o.format.print(r.cmd.OutOrStdout(), p, func(w io.Writer) { printChanges(w, p) })
	if err != nil {
		return err
	}
	return o.verdict(p)
}

func (o planOptions) offline(cmd *cobra.Command, change plan.Change) (p plan.Plan, _ error) {
	model, notes, err := offlineModel(cmd, o.from, change.Proposal)
	if err != nil {
		return p, err
	}
	p, err = model.Plan(cmd.Context(), change)
	p.Notes = append(p.Notes, notes...)
	return p, err
}

func offlineModel(cmd *cobra.Command, path string, later ...manifest.Proposal) (*plan.Model, []string, error) {
	first, err := readProposal(cmd, path)
	if err != nil {
		return nil, nil, err
	}
	networks, err := configuredNetworks(cmd)
	if err != nil {
		return nil, nil, err
	}
	return plan.Offline(cmd.Context(), networks, first, later...)
}

func configuredNetworks(cmd *cobra.Command) (n plan.Networks, _ error) {
	for key, list := range map[string]*[]netip.Prefix{"pod-cidr": &n.Pod, "join-cidr": &n.Join, "service-cidr": &n.Service} {
		var err error
		*list, err = config.LookupNetworks(cmd.Flags(), key)
		if err != nil {
			return n, err
		}
	}
	return n, nil
}

func (o planOptions) online(r *reach, change plan.Change) (p plan.Plan, _ error) {
	seen := make(chan sighting, 1)
	asker, err := newReach(r.cmd)
	if err != nil {
		return p, err
	}
	go func() {
		defer asker.close()
		seen <- o.lately(asker)
	}()
	cluster, err := r.cluster()
	if err == nil && o.transaction != "" {
		change.Transaction, err = readTransaction(r.cmd, o.transaction, cluster.North)
	}
	if err == nil {
		p, err = plan.NewModel(cluster.Settings, cluster.Network).Plan(r.ctx(), change)
	}
	s := <-seen
	p.MarkSeen(s.records)
	if len(p.Opens)+len(p.Closes) > 0 {
		p.Notes = append(p.Notes, s.notes...)
	}
	return p, err
}

// A sighting is what the hosts have seen, and what they may have missed.
type sighting struct {
	records []observe.Record
	notes   []string
}

func (o planOptions) lately(r *reach) (s sighting) {
	if o.seenWithin <= 0 {
		return s
	}
	report, err := r.observe(observe.Query{Filter: observe.Filter{Within: o.seenWithin}, Limit: observe.MostRecords})
	if err != nil {
		return sighting{notes: []string{"nothing is marked as seen, as the hosts cannot be asked: " + err.Error()}}
	}
	s.records = report.Records
	if slices.ContainsFunc(report.Hosts, func(h observe.Host) bool { return h.Scope != observe.All }) {
		s.notes = append(s.notes, "not all allowed connections are recorded, so one that closes may be in use without a mark")
	}
	if len(report.Silent) > 0 || report.Omitted > 0 {
		const format = "what was seen is incomplete: %d hosts did not answer, and %d older records were left out"
		s.notes = append(s.notes, fmt.Sprintf(format, len(report.Silent), report.Omitted))
	}
	return s
}

func readTransaction(cmd *cobra.Command, path string, north *ovsdb.Snapshot) ([]ovsdb.Op, error) {
	if north == nil {
		return nil, errors.New("zones have no Northbound to which others write")
	}
	text, err := readInput(cmd, path)
	if err != nil {
		return nil, err
	}
	var parts []jsontext.Value
	if err := json.Unmarshal(textfile.Plain(text), &parts); err != nil {
		return nil, fmt.Errorf("%s: expected a JSON array of operations: %w", path, err)
	}
	if len(parts) > 0 && string(parts[0]) == `"`+north.Schema().Name+`"` {
		parts = parts[1:]
	}
	if len(parts) == 0 {
		return nil, fmt.Errorf("%s has no operations", path)
	}
	return ovsdb.DecodeOps(north.Schema(), parts), nil
}

func readInput(cmd *cobra.Command, path string) ([]byte, error) {
	if path == "-" {
		return io.ReadAll(cmd.InOrStdin())
	}
	return os.ReadFile(path)
}

func (o planOptions) verdict(p plan.Plan) error {
	if p.Fails() {
		return remote.ExitStatus(1)
	}
	has := map[string]bool{
		"open": len(p.Opens) > 0, "close": len(p.Closes) > 0, "change": len(p.Opens)+len(p.Closes) > 0,
		"seen": slices.ContainsFunc(p.Closes, func(g verdicts.Group) bool { return g.Seen > 0 }),
	}
	if slices.ContainsFunc(o.failOn, func(what string) bool { return has[what] }) {
		return remote.ExitStatus(2)
	}
	return nil
}
