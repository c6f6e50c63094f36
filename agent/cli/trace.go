package cli

import (
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"kiln/agent/node/hostnet"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/trace"
	of "kiln/datapath/openflow"
)

func traceCommand() *cobra.Command {
	var (
		format  outputFormat
		query   trace.Query
		verbose bool
	)
	cmd := &cobra.Command{
		Use: "trace FROM TO [icmp | {tcp|udp|sctp} PORT]", Short: "Show where a connection goes, and which object decides that",
		Args: cobra.RangeArgs(2, 4),
		Long: "Show where the first packet of a connection goes, and which object decides that. No packet is sent.\n\n" +
			"FROM and TO are a Pod or a machine as NAMESPACE/NAME, node/NAME, a logical port or an address, which may be outside.\n" +
			"TO may also be service/NAMESPACE/NAME, switchlbrule/NAME or routerlbrule/NAME.",
		Example: "  kiln trace default/web default/db tcp 5432",
		RunE: withReach(func(r *reach, args []string) error {
			query.From, query.To = args[0], args[1]
			if err := parseTransport(&query, args[2:]); err != nil {
				return err
			}
			south, err := r.south(trace.SouthTables...)
			if err != nil {
				return err
			}
			network := trace.NewNetwork(r.northOrNothing(), south.View().Data)
			network.Hosts = sync.OnceValue(r.hostsOrNothing)
			network.Pod = r.addressesOfPod
			network.Left = r.leftOrNothing()
			result, err := network.Trace(query)
			if err != nil {
				return err
			}
			return format.print(r.cmd.OutOrStdout(), result, func(w io.Writer) { printTrace(w, result, verbose) })
		}),
	}
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "show each logical flow that takes the packet")
	cmd.Flags().BoolVarP(&query.IPv6, "ipv6", "6", false, "use IPv6 where both ends have both families")
	cmd.Flags().StringVar(&query.Via, "via", "", "let a client from outside come by this `NODE`")
	format.addFlag(cmd)
	addReachFlags(cmd)
	return cmd
}

// addressesOfPod returns none if the objects are out of reach.
func (r *reach) addressesOfPod(path string) (ips []netip.Addr) {
	type pod struct {
		Metadata objects.Meta `json:"metadata"`
	}
	all, _ := fetchAll[pod](r, objects.KindPod)
	for _, p := range all {
		if p.Metadata.Namespace+"/"+p.Metadata.Name != path || p.Metadata.Annotations[objects.AnnotationAllocated] == "" {
			continue
		}
		for text := range strings.SplitSeq(p.Metadata.Annotations[objects.AnnotationIPAddress], ",") {
			ip, err := netip.ParseAddr(text)
			if err == nil {
				ips = append(ips, ip)
			}
		}
	}
	return ips
}

// leftOrNothing does without the objects, which a Northbound of Neutron's lacks.
func (r *reach) leftOrNothing() objects.Left {
	type subnet struct {
		Metadata objects.Meta `json:"metadata"`
		Status   struct {
			Left objects.Left `json:"leftToOthers"`
		} `json:"status"`
	}
	all, _ := fetchAll[subnet](r, objects.KindSubnet)
	for _, s := range all {
		if s.Metadata.Name == objects.JoinSubnet {
			return s.Status.Left
		}
	}
	return objects.Left{}
}

// hostsOrNothing lets a trace end at a host's port if the objects are out of reach.
func (r *reach) hostsOrNothing() *hostnet.Model {
	type item struct {
		Metadata objects.Meta   `json:"metadata"`
		Spec     jsontext.Value `json:"spec"`
		Status   jsontext.Value `json:"status"`
	}
	var copies []embedded.Copy
	for _, kind := range hostnet.Kinds {
		items, err := fetchAll[item](r, kind)
		if err != nil {
			fmt.Fprintln(r.cmd.ErrOrStderr(), "kiln: hosts are not traced:", err)
			return nil
		}
		for _, it := range items {
			copies = append(copies, embedded.Copy{Kind: kind, Meta: it.Metadata, Spec: string(it.Spec), Status: string(it.Status)})
		}
	}
	mirror := embedded.NewMirror()
	mirror.Change(nil, copies...)
	return hostnet.NewModel(mirror.Snapshot())
}

func parseTransport(q *trace.Query, args []string) error {
	if text := strings.ToLower(strings.Join(args, " ")); text == "" || text == "icmp" {
		return nil
	}
	q.Protocol = of.ProtocolNamed(strings.ToLower(args[0]))
	port, err := strconv.ParseUint(args[len(args)-1], 10, 16)
	q.Port = uint16(port)
	if q.Protocol == 0 || err != nil || port == 0 {
		return fmt.Errorf("expected icmp, or tcp, udp or sctp and a port from 1 to 65535, not %q", strings.Join(args, " "))
	}
	return nil
}

func printTrace(w io.Writer, result trace.Result, verbose bool) {
	fmt.Fprintln(w, result.Packet)
	for i, path := range result.Paths {
		if len(result.Paths) > 1 {
			fmt.Fprintf(w, "\nway %d of %d\n", i+1, len(result.Paths)+result.Omitted)
		}
		var last trace.Step
		for _, step := range path.Steps {
			if step.Hop != last.Hop || step.Chassis != last.Chassis {
				fmt.Fprintf(w, "%s on %s\n", step.Hop, step.Chassis)
			}
			last = step
			if step.Event != "" {
				fmt.Fprintln(w, " ", step.Event)
			} else if verbose {
				fmt.Fprintln(w, "     ", step.Flow)
			}
		}
		fmt.Fprintln(w, path.Summary)
	}
	for _, what := range result.Untraced {
		fmt.Fprintln(w, "not traced:", what)
	}
}
