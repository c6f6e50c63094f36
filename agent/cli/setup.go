package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kiln/agent/admission"
	"kiln/agent/chassis"
	"kiln/agent/objects"
	"kiln/agent/objects/kubernetes"
	"kiln/agent/setup"
	"kiln/config"
	"kiln/config/textfile"
)

const settingsHelp = "\n\nEach flag of `kiln run` goes here too, such as --pod-cidr, and is written to the configuration. " +
	"If the command fails, it takes its steps back. If it is killed, run it again."

// hostFlags are those that init and join share.
type hostFlags struct {
	address string
	ignored []string
	timeout time.Duration
}

func (f *hostFlags) add(cmd *cobra.Command) {
	config.AddFlags(cmd.Flags())
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"name", "encap-ip", "gateway", "role", "kubeconfig", "node-labels"}, flag.Name)
	})
	cmd.Flags().StringVar(&f.address, "address", "", "the `IP` at which the other hosts reach this one, if it has several")
	cmd.Flags().StringSliceVar(&f.ignored, "ignore", nil, "go on although these `CHECKS` fail: "+ignorable())
	cmd.Flags().DurationVar(&f.timeout, "timeout", 3*time.Minute, "how long the host may take to get ready")
}

func ignorable() string {
	var names []string
	for _, c := range setup.Ignorable {
		names = append(names, string(c))
	}
	return strings.Join(names, ", ")
}

func (f *hostFlags) host(cmd *cobra.Command) (*setup.Host, error) {
	h := &setup.Host{Flags: cmd.Flags(), Timeout: f.timeout, Progress: cmd.OutOrStdout()}
	if f.timeout <= 0 {
		return nil, errors.New("--timeout must be more than 0")
	}
	for _, name := range f.ignored {
		if !slices.Contains(setup.Ignorable, setup.Check(name)) {
			return nil, fmt.Errorf("--ignore: expected some of %s, not %q", ignorable(), name)
		}
		h.Ignored = append(h.Ignored, setup.Check(name))
	}
	if f.address == "" {
		return h, nil
	}
	address, err := netip.ParseAddr(f.address)
	if err != nil || address.Zone() != "" {
		return nil, fmt.Errorf("--address: expected an IP address such as 192.0.2.1, not %.60q", f.address)
	}
	h.Address = address.Unmap()
	return h, nil
}

// outlastingHangup takes the end of the operator's session for Ctrl-C, so that the command can put things in order.
func outlastingHangup(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		// This turns the end of a pipe into a mere error of the write.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		if !signal.Ignored(syscall.SIGHUP) {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
			defer stop()
			cmd.SetContext(ctx)
		}
		return run(cmd, args)
	}
}

func addLifetimeFlag(cmd *cobra.Command, lifetime *time.Duration) {
	cmd.Flags().DurationVar(lifetime, "cert-lifetime", admission.DefaultLifetime, "how long a host's certificate lasts; it renews at half")
}

func initCommand() *cobra.Command {
	var flags hostFlags
	var founding setup.Founding
	cmd := &cobra.Command{
		Use: "init", Short: "Make this host a working network, and print how others join it", Args: cobra.ExactArgs(0),
		Long: "Check this host, make a certificate authority, write the configuration, and start kiln." + settingsHelp,
		RunE: outlastingHangup(func(cmd *cobra.Command, _ []string) error {
			h, err := flags.host(cmd)
			if err != nil {
				return err
			}
			founding.Encrypt = func() error { return withReach(turnEncryptionOn)(cmd, nil) }
			return h.Init(cmd.Context(), founding)
		}),
	}
	flags.add(cmd)
	addLifetimeFlag(cmd, &founding.Lifetime)
	cmd.Flags().BoolVar(&founding.InClear, "no-encryption", false, "leave the tunnels in clear")
	return cmd
}

// turnEncryptionOn leaves a setting alone that the operator has made.
func turnEncryptionOn(r *reach, _ []string) error {
	setting := &objects.TunnelEncryption{
		Meta: objects.Meta{Name: objects.Encryption.Name}, Spec: objects.TunnelEncryptionSpec{Enabled: new(true)},
	}
	if path := r.settings["kubeconfig"]; path != "" {
		return createInKubernetes(r.ctx(), path, setting)
	}
	store, err := r.store()
	if err != nil || store.View().Objects.Get(objects.Encryption) != nil {
		return err
	}
	return store.Apply(r.ctx(), setting)
}

func createInKubernetes(ctx context.Context, kubeconfig string, object objects.Object) error {
	store, err := kubernetes.Open(kubernetes.Config{Log: slog.New(slog.DiscardHandler), Kubeconfig: kubeconfig})
	if err != nil {
		return err
	}
	_, err = store.Create(ctx, object)
	if err != nil && !errors.Is(err, objects.ErrExists) {
		return fmt.Errorf("create %v: %w; run `kiln manifests | kubectl apply -f -` first", object.Key(), err)
	}
	return nil
}

func joinCommand() *cobra.Command {
	var flags hostFlags
	var isCentral bool
	var file string
	cmd := &cobra.Command{
		Use: "join [TOKEN]", Short: "Make this host a worker, or a central host, of the token's cluster", Args: cobra.MaximumNArgs(1),
		Long: "Check this host, get a certificate with the token, write the configuration, and start kiln. " +
			"The token may also come from --token-file or KILN_TOKEN, which other users cannot see." + settingsHelp,
		RunE: outlastingHangup(func(cmd *cobra.Command, args []string) error {
			h, err := flags.host(cmd)
			if err != nil {
				return err
			}
			token, err := readToken(cmd, args, file)
			if err != nil {
				return err
			}
			return h.Join(cmd.Context(), token, isCentral)
		}),
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&isCentral, "central", false, "keep a copy of the database, and admit other hosts")
	cmd.Flags().StringVar(&file, "token-file", "", "read the token from this `FILE`, or - for standard input")
	return cmd
}

func readToken(cmd *cobra.Command, args []string, file string) (admission.Token, error) {
	text := os.Getenv("KILN_TOKEN")
	switch {
	case len(args) > 0 && file != "":
		return admission.Token{}, errors.New("give the token or --token-file, and not both")
	case len(args) > 0:
		text = args[0]
	case file != "":
		var err error
		text, err = readSecret(cmd, file)
		if err != nil {
			return admission.Token{}, fmt.Errorf("--token-file: %w", err)
		}
	case text == "":
		return admission.Token{}, errors.New("expected a token, --token-file or KILN_TOKEN: `kiln token create` makes one")
	}
	return admission.ParseToken(text)
}

// readSecret leaves the path out of its error, as the secret itself may have been given in its place.
func readSecret(cmd *cobra.Command, path string) (string, error) {
	const longest = 64 << 10
	source := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", errors.Unwrap(err)
		}
		defer file.Close()
		source = file
	}
	content, err := io.ReadAll(io.LimitReader(source, longest))
	return string(textfile.Plain(content)), err
}

func leaveCommand() *cobra.Command {
	var departure setup.Departure
	cmd := &cobra.Command{
		Use: "leave", Short: "Drain this host, take it out of its cluster, and undo what kiln has done to it", Args: cobra.NoArgs,
		Long: "Drain this host, take it out of its cluster, and undo what kiln has done to it. Manifests and backups stay.\n\n" +
			"It refuses to lose the quorum or the last copy of the database, and to cut workloads off.",
		RunE: outlastingHangup(func(cmd *cobra.Command, _ []string) error {
			// A host that is half set up has no configuration to reach anything by.
			r, unreachable := newReach(cmd)
			if unreachable == nil {
				defer r.close()
			}
			departure.Drain = func(name string) (func(), error) {
				if unreachable != nil {
					return nil, unreachable
				}
				return r.drainToLeave(name, departure.Force)
			}
			h := &setup.Host{Flags: cmd.Flags(), Progress: cmd.OutOrStdout()}
			return h.Leave(cmd.Context(), departure)
		}),
	}
	addLocalFlags(cmd)
	cmd.Flags().BoolVar(&departure.Force, "force", false,
		"cut workloads and gateway ports off; a worker also leaves if no central host answers")
	cmd.Flags().BoolVar(&departure.Destroy, "destroy", false, "delete this host's database even if the cluster needs it")
	return cmd
}

func (r *reach) drainToLeave(name string, force bool) (undrain func(), err error) {
	south, err := r.south(chassis.Tables...)
	if err != nil {
		return nil, err
	}
	c, err := chassis.Find(south.View().Data, name)
	if err != nil {
		return nil, err
	}
	undrain = func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx()), connectPatience)
		defer cancel()
		if south.Transact(ctx, chassis.SetID(c.Row, chassis.DrainedKey, string(chassis.DrainOf(c)))) != nil {
			fmt.Fprintf(r.cmd.ErrOrStderr(), "kiln: %s stays drained until `kiln chassis undrain %[1]s`\n", name)
		}
	}
	return undrain, r.drain(south, c, force, drainPatience)
}

func removeCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use: "remove NAME", Short: "Take another host out of the cluster, and refuse its certificate", Args: cobra.ExactArgs(1),
		Long: "Take a host that is gone, or no longer trusted, out of the cluster: its vote, its chassis, its Node and its Pods. " +
			"Its certificate is refused at once, on open connections too.",
		RunE: func(cmd *cobra.Command, args []string) error {
			departure, err := call(cmd, admission.RemoveRoute, admission.Dismissal{Name: args[0], Force: force})
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			fmt.Fprintf(out, "removed %s; its certificate is refused\n", args[0])
			if departure.Orphans > 0 {
				fmt.Fprintf(out, "%d objects that only its manifests declared stay, until `kiln delete`\n", departure.Orphans)
			}
			if departure.HadKey {
				fmt.Fprintln(out, "it could open the authority's key: unless you trust where its disk is, run `kiln pki rotate`")
			}
			return nil
		},
	}
	addLocalFlags(cmd)
	cmd.Flags().BoolVar(&force, "force", false, "refuse the name's certificates even if the cluster has never seen one")
	return cmd
}
