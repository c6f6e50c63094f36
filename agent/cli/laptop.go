package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"kiln/agent/remote"
	"kiln/config"
)

// laptopFlags choose the way through Kubernetes, and directFlags the other ways.
var (
	laptopFlags = []string{"kubeconfig", "context", "node"}
	directFlags = []string{"run-dir", "config", "nb", "sb", "objects", "tls-cert", "tls-key", "tls-ca"}
)

func addLaptopFlags(cmd *cobra.Command) {
	cmd.Flags().String("kubeconfig", "", "run in the cluster of this `FILE` (default: as for kubectl, unless this host has a kiln)")
	cmd.Flags().String("context", "", "run in the cluster of the kubeconfig's context of this `NAME`")
	cmd.Flags().String("node", "", "with a kubeconfig, run on the Node of this `NAME`")
}

// A laptop is a command's way to a cluster, of which it reaches only the API server.
type laptop struct {
	*remote.Client
	cmd *cobra.Command
	// node is the flag, and namespace that of the context.
	node, namespace string
}

// offerToLaptops lets the commands below parent that a cluster serves go there.
func offerToLaptops(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		offerToLaptops(cmd)
		// A tool reads its own flags.
		if !slices.Contains(remote.Commands(), remoteName(cmd)) || cmd.DisableFlagParsing {
			continue
		}
		addLaptopFlags(cmd)
		onHost := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed(offlineFlags[remoteName(cmd)]) {
				return onHost(cmd, args)
			}
			l, err := findLaptop(cmd, false)
			switch {
			case err != nil:
				return err
			case l == nil:
				return onHost(cmd, args)
			}
			return l.runCommand(args)
		}
	}
}

// offlineFlags make their commands work on files alone.
var offlineFlags = map[string]string{remote.Plan: "from", "reach": "filename"}

func remoteName(cmd *cobra.Command) string {
	if cmd.Parent().HasParent() {
		return cmd.Parent().Name() + "-" + cmd.Name()
	}
	return cmd.Name()
}

func firstGiven(cmd *cobra.Command, flags []string) string {
	for _, flag := range flags {
		if cmd.Flags().Changed(flag) {
			return flag
		}
	}
	return ""
}

// findLaptop returns nil if the command is for this host. With hostServes, it is so unless a flag says otherwise.
func findLaptop(cmd *cobra.Command, hostServes bool) (*laptop, error) {
	forLaptop, forHost := firstGiven(cmd, laptopFlags), firstGiven(cmd, directFlags)
	if forLaptop != "" && forHost != "" {
		return nil, fmt.Errorf("--%s does not go with --%s", forHost, forLaptop)
	}
	if forLaptop == "" && (forHost != "" || hostServes || config.IsOnThisHost()) {
		return nil, nil
	}
	kubeconfig, hasFile := loadKubeconfig(cmd)
	if !hasFile && forLaptop == "" {
		return nil, nil
	}
	l, err := connectLaptop(cmd, kubeconfig)
	if err == nil || forLaptop != "" {
		return l, err
	}
	if cmd.Flags().Changed("wait") {
		fmt.Fprintln(cmd.ErrOrStderr(), "kiln: waiting for a kiln on this host, as the kubeconfig leads to none:", err)
		return nil, nil
	}
	return nil, fmt.Errorf("kiln is not running here, and the kubeconfig leads to none: %w", err)
}

// loadKubeconfig follows kubectl's rules.
func loadKubeconfig(cmd *cobra.Command) (_ clientcmd.ClientConfig, hasFile bool) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules = nil // they would move the user's files
	rules.ExplicitPath, _ = cmd.Flags().GetString("kubeconfig")
	overrides := new(clientcmd.ConfigOverrides)
	overrides.CurrentContext, _ = cmd.Flags().GetString("context")
	hasFile = slices.ContainsFunc(rules.GetLoadingPrecedence(), func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	})
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides), hasFile
}

func connectLaptop(cmd *cobra.Command, kubeconfig clientcmd.ClientConfig) (*laptop, error) {
	settings, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no kubeconfig with a current context: give --kubeconfig or --context, or set KUBECONFIG")
	} else if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	settings.UserAgent = "kiln"
	l := &laptop{cmd: cmd}
	l.node, _ = cmd.Flags().GetString("node")
	l.namespace, _, err = kubeconfig.Namespace()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	l.Client, err = remote.Connect(cmd.Context(), settings)
	if err != nil {
		return nil, err
	}
	return l, nil
}

// request has the flags that were given, without those that are for this machine.
func (l *laptop) request(args []string, local ...string) remote.Request {
	r := remote.Request{Command: remoteName(l.cmd), Flags: map[string]string{}, Args: args, Node: l.node}
	l.cmd.Flags().Visit(func(flag *pflag.Flag) {
		if slices.Contains(laptopFlags, flag.Name) || slices.Contains(local, flag.Name) {
			return
		}
		r.Flags[flag.Name] = flag.Value.String()
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			r.Flags[flag.Name] = strings.Join(list.GetSlice(), ",")
		}
	})
	return r
}

func (l *laptop) runCommand(args []string) error {
	switch remoteName(l.cmd) {
	case remote.Capture:
		return l.capture(args[0])
	case remote.Plan:
		return l.plan()
	case remote.Backup:
		return writeBackup(l.cmd, args[0], func(name string, read func(io.Reader) error) error {
			return l.fetch(l.cmd.Context(), l.request(strings.Fields(name)), read)
		})
	}
	return l.Run(l.cmd.Context(), l.request(args), l.cmd.OutOrStdout(), l.cmd.ErrOrStderr())
}

// fetch calls read only once there is output. That ends with an error unless the command succeeds.
func (l *laptop) fetch(ctx context.Context, r remote.Request, read func(io.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	from, to := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		to.CloseWithError(l.Run(ctx, r, to, l.cmd.ErrOrStderr()))
	}()
	output := bufio.NewReader(from)
	_, err := output.Peek(1)
	if err == nil {
		err = read(output)
	}
	cancel()
	from.Close()
	<-ended
	return err
}

// capture takes a name for a Pod's, which one namespace can grant. Only with a Node may it be any port's.
func (l *laptop) capture(target string) error {
	r := l.request([]string{target}, "duration", "write")
	node, isNode := strings.CutPrefix(target, "node/")
	switch {
	case isNode:
		r.Command, r.Node = remote.CapturePort, cmp.Or(l.node, node)
	case l.node != "":
		r.Command = remote.CapturePort
	default:
		path := strings.TrimPrefix(target, "pod/")
		if !strings.Contains(path, "/") {
			path = l.namespace + "/" + path
		}
		r.Args = []string{path}
	}
	return writeCapture(l.cmd, func(ctx context.Context, read func(io.Reader) error) error { return l.fetch(ctx, r, read) })
}

// plan sends the files along.
func (l *laptop) plan() (err error) {
	r := l.request(nil)
	r.Flags["namespace"] = cmp.Or(r.Flags["namespace"], l.namespace)
	if path := r.Flags["transaction"]; path != "" {
		r.Flags["transaction"] = "-"
		r.Input, err = readInput(l.cmd, path)
	} else {
		r.Input, err = readManifests(l.cmd, r.Flags["filename"]).Joined()
		r.Flags["filename"] = "-"
	}
	if err != nil {
		return err
	}
	if len(r.Input) > remote.MostInput {
		return fmt.Errorf("a kubeconfig carries at most %d KiB of files: plan a part, or use `kubectl exec -i` on a central Pod",
			remote.MostInput>>10)
	}
	return l.Run(l.cmd.Context(), r, l.cmd.OutOrStdout(), l.cmd.ErrOrStderr())
}

// runTool takes a Node from the first argument too, as Kube-OVN's plugin does.
func (l *laptop) runTool(args []string, needsNode bool) error {
	if needsNode && l.node == "" && len(args) > 1 && !strings.HasPrefix(args[0], "-") {
		l.node, args = args[0], args[1:]
	}
	r := l.request(args)
	var err error
	if l.cmd.Name() == "ofctl" && slices.Contains(args, "-") {
		r.Input, err = io.ReadAll(io.LimitReader(l.cmd.InOrStdin(), remote.MostInput+1))
	}
	if err != nil {
		return err
	}
	return l.Run(l.cmd.Context(), r, l.cmd.OutOrStdout(), l.cmd.ErrOrStderr())
}

// hasOwnSwitch reports whether this host has an Open vSwitch, for which vsctl and ofctl need no kiln.
func hasOwnSwitch() bool {
	_, err := os.Stat(filepath.Join(config.DefaultOVSRunDir, "db.sock"))
	return !os.IsNotExist(err) || os.Getenv("OVS_RUNDIR") != "" || os.Getenv("KILN_OVS_RUN_DIR") != ""
}
