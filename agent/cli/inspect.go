package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"kiln/agent"
	"kiln/agent/chassis"
	"kiln/agent/node"
	"kiln/agent/objects"
	"kiln/agent/topology"
	"kiln/agent/trace"
)

// askNode asks the kiln on this host or, through the Southbound, that of a named chassis.
func askNode[T any](r *reach, topic chassis.Topic, name string) (answer T, err error) {
	const patience = 20 * time.Second
	if name != "" && !isRemote(r.cmd) {
		if own, err := ask[agent.Status](r.cmd, agent.TopicRoute+string(chassis.TopicStatus)); err == nil &&
			(own.Name == name || own.Chassis != nil && own.Chassis.Name == name) {
			name = ""
		}
	}
	if name == "" {
		return ask[T](r.cmd, agent.TopicRoute+string(topic))
	}
	south, err := r.south("Chassis", "Chassis_Private")
	if err != nil {
		return answer, err
	}
	return chassis.AskOne[T](r.ctx(), south, topic, patience, name)
}

func flowsCommand() *cobra.Command {
	type flow struct {
		node.Flow
		For trace.Origin `json:"for,omitzero"`
	}
	var format outputFormat
	cmd := &cobra.Command{
		Use: "flows [NODE]", Short: "Show a node's OpenFlow rules, and what each is for", Args: cobra.MaximumNArgs(1),
		RunE: withReach(func(r *reach, args []string) error {
			flows, err := askNode[[]flow](r, chassis.TopicFlows, strings.Join(args, ""))
			if err != nil {
				return err
			}
			origins := trace.NewOrigins(r.northOrNothing())
			for i, f := range flows {
				flows[i].For = origins.Of(f.Hint)
			}
			return format.print(r.cmd.OutOrStdout(), flows, func(w io.Writer) {
				for _, f := range flows {
					note := strings.Join(strings.Fields(f.Origin+" "+f.Stage), " ")
					if f.Origin == "" {
						note = "built in"
					} else if f.For.Object != "" {
						note += ", for " + strings.Join(strings.Fields(f.For.String()), " ")
					}
					fmt.Fprintf(w, "%s actions=%s  # %s\n",
						strings.TrimSuffix(fmt.Sprintf("cookie=%s,table=%d,priority=%d,%s", f.Cookie, f.Table, f.Priority, f.Match), ","),
						f.Actions, note)
				}
			})
		}),
	}
	format.addFlag(cmd)
	addReachFlags(cmd)
	return cmd
}

func topologyCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use: "topology", Short: "Show Vpcs, routers, switches, ports, NAT and load balancers", Args: cobra.NoArgs,
		Example: "  kiln topology -o dot | dot -Tsvg >network.svg",
		RunE: withReach(func(r *reach, _ []string) error {
			var general outputFormat
			if format != "tree" && format != "dot" && general.Set(format) != nil {
				return fmt.Errorf("expected tree, dot, json or yaml, not %q", format)
			}
			north, err := r.north(topology.NorthTables...)
			if err != nil {
				return err
			}
			south, err := r.south(topology.SouthTables...)
			if err != nil {
				return err
			}
			gateways := map[string]string{}
			subnets, _ := fetchAll[objects.Subnet](r, objects.KindSubnet) // beside stock's databases there are none
			for _, s := range subnets {
				gateways[s.Name] = s.Status.ActivateGateway
			}
			t := topology.Of(north.View().Data, south.View().Data, gateways)
			if format == "dot" {
				return general.print(r.cmd.OutOrStdout(), t, t.WriteDOT)
			}
			return general.print(r.cmd.OutOrStdout(), t, t.WriteTree)
		}),
	}
	cmd.Flags().StringVarP(&format, "output", "o", "tree", "the `FORMAT`: tree, dot for Graphviz, json or yaml")
	addReachFlags(cmd)
	return cmd
}

func captureCommand() *cobra.Command {
	var count uint
	cmd := &cobra.Command{
		Use: "capture POD", Short: "Write the packets of a Pod or a logical port, as pcap", Args: cobra.ExactArgs(1),
		Example: "  kiln capture default/web | tcpdump -nr -",
		RunE: func(cmd *cobra.Command, args []string) error {
			return writeCapture(cmd, func(ctx context.Context, read func(io.Reader) error) error {
				cmd.SetContext(ctx)
				query := url.Values{"port": trace.PortNames(args[0]), "count": {fmt.Sprint(count)}}
				err := exchange(cmd, http.MethodGet, agent.CaptureRoute+"?"+query.Encode(), nil, read)
				if err != nil {
					return fmt.Errorf("%s: %w", args[0], err)
				}
				return nil
			})
		},
	}
	cmd.Flags().UintVarP(&count, "count", "c", 0, "end after this many packets")
	cmd.Flags().Duration("duration", 0, "end after this time")
	cmd.Flags().StringP("write", "w", "-", "the `FILE` to write")
	addLocalFlags(cmd)
	return cmd
}

// writeCapture puts what fetch gives where the flags say. The duration counts from the start of the capture.
func writeCapture(cmd *cobra.Command, fetch func(ctx context.Context, read func(io.Reader) error) error) error {
	out := cmd.OutOrStdout()
	path, _ := cmd.Flags().GetString("write")
	duration, _ := cmd.Flags().GetDuration("duration")
	if _, err := unix.IoctlGetTermios(unix.Stdout, unix.TCGETS); err == nil && path == "-" && out == io.Writer(os.Stdout) {
		return fmt.Errorf("pcap is not for a terminal: pipe it to `tcpdump -nr -`, or use -w")
	}
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	return fetch(ctx, func(body io.Reader) error {
		if duration > 0 {
			defer time.AfterFunc(duration, cancel).Stop()
		}
		if path != "-" {
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
			if err != nil {
				return err
			}
			defer file.Close()
			out = file
		}
		if _, err := io.Copy(out, body); ctx.Err() == nil {
			return err
		}
		return nil
	})
}
