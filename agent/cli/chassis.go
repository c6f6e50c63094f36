package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/agent/chassis"
	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

const drainPatience = 30 * time.Second

func chassisCommand() *cobra.Command {
	var (
		format  outputFormat
		force   bool
		timeout time.Duration
	)
	onOne := func(use, short string, run func(*reach, ovsdb.Conn, sb.Chassis) error) *cobra.Command {
		cmd := &cobra.Command{Use: use + " NAME", Short: short, Args: cobra.ExactArgs(1),
			RunE: withReach(func(r *reach, args []string) error {
				south, err := r.south(chassis.Tables...)
				if err != nil {
					return err
				}
				c, err := chassis.Find(south.View().Data, args[0])
				if err != nil {
					return err
				}
				return run(r, south, c)
			})}
		addReachFlags(cmd)
		return cmd
	}
	list := &cobra.Command{Use: "list", Short: "Show every chassis", Args: cobra.NoArgs, RunE: withReach(func(r *reach, _ []string) error {
		return r.listChassis(format)
	})}
	format.addFlag(list)
	addReachFlags(list)
	drain := onOne("drain", "Move a chassis's gateway ports to others, and keep them there",
		func(r *reach, south ovsdb.Conn, c sb.Chassis) error {
			return r.drain(south, c, force, timeout)
		})
	drain.Flags().BoolVar(&force, "force", false, "drain it even though some ports cannot leave")
	drain.Flags().DurationVar(&timeout, "timeout", drainPatience, "how long the ports may take, before the drain is taken back")
	undrain := onOne("undrain", "Let a chassis be a gateway again", func(r *reach, south ovsdb.Conn, c sb.Chassis) error {
		return south.Transact(r.ctx(), chassis.SetID(c.Row, chassis.DrainedKey, ""))
	})
	remove := onOne("delete", "Remove a host that is gone, with its bindings and the tunnels to it",
		func(r *reach, south ovsdb.Conn, c sb.Chassis) error {
			return r.deleteChassis(south, c, force)
		})
	remove.Flags().BoolVar(&force, "force", false, "delete it even though its agent runs")
	accept := &cobra.Command{
		Use: "accept", Short: "Let this host follow a new Southbound that lacks some of its ports", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return exchange(cmd, http.MethodPost, agent.AcceptRoute, nil, nil)
		},
	}
	addLocalFlags(accept)
	cmd := &cobra.Command{Use: "chassis", Short: "List, drain and delete hosts"}
	cmd.AddCommand(list, drain, undrain, remove, accept)
	return cmd
}

func (r *reach) listChassis(format outputFormat) error {
	south, err := r.south(chassis.Tables...)
	if err != nil {
		return err
	}
	all := chassis.List(south.View().Data)
	return format.print(r.cmd.OutOrStdout(), all, func(w io.Writer) { printChassis(w, all) })
}

func printChassis(w io.Writer, all []chassis.Summary) {
	fmt.Fprintln(w, "NAME\tHOST\tENDPOINT\tAGENT\tROLE\tPORTS\tGATEWAY PORTS\tLAG\tBRIDGE MAPPINGS")
	for _, c := range all {
		role := "compute"
		if c.Gateway {
			role = "gateway"
		}
		if c.Drained == chassis.ByOperator {
			role += ", drained"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%d\t%d\t%d\t%s\n", c.Name, c.Hostname, strings.Join(c.EncapIPs, ","), c.Agent, role, c.Ports,
			c.GatewayPorts, c.Lag, c.BridgeMappings)
	}
}

// subnetsLedOutBy returns the centralized Subnets whose gateway a Node is now, and those of them that name no other.
func (r *reach) subnetsLedOutBy(node string) (movable, stranded []string, err error) {
	if node == "" {
		return nil, nil, nil
	}
	subnets, err := fetchAll[objects.Subnet](r, objects.KindSubnet)
	for _, s := range subnets {
		switch {
		case !slices.Contains(strings.Split(s.Status.ActivateGateway, ","), node):
		case len(s.Spec.Gateways()) == 1:
			stranded = append(stranded, s.Key().String())
		default:
			movable = append(movable, s.Key().String())
		}
	}
	return movable, stranded, err
}

func (r *reach) drain(south ovsdb.Conn, c sb.Chassis, force bool, timeout time.Duration) error {
	remaining := func() (movable, stranded []string, err error) {
		load := chassis.LoadOf(south.View().Data, c)
		movable, stranded, err = r.subnetsLedOutBy(c.ExternalIDs().Get(chassis.NodeKey))
		return append(movable, load.Movable...), append(stranded, load.Stranded...), err
	}
	movable, stranded, err := remaining()
	if err != nil {
		return err
	} else if len(stranded) > 0 && !force {
		return fmt.Errorf("draining %s would strand %s: there is no other gateway chassis that is not drained; add one, or use --force",
			c.Name(), chassis.Some(stranded))
	}
	if err := south.Transact(r.ctx(), chassis.SetID(c.Row, chassis.DrainedKey, string(chassis.ByOperator))); err != nil {
		return err
	}
	moved := len(movable)
	for giveUp := time.Now().Add(timeout); len(movable) > 0 || len(stranded) > 0 && !force || err != nil ||
		!areAllHeld(south, c); movable, stranded, err = remaining() {
		if time.Now().Before(giveUp) && wait.For(r.ctx(), nil, time.Now().Add(50*time.Millisecond)) {
			continue
		}
		if !force {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx()), connectPatience)
			defer cancel()
			err = errors.Join(err, south.Transact(ctx, chassis.SetID(c.Row, chassis.DrainedKey, string(chassis.DrainOf(c)))))
		}
		return errors.Join(fmt.Errorf("no other gateway has taken %s from %s, which keeps them: run `kiln diagnose`; "+
			"draining needs kiln's northd",
			cmp.Or(chassis.Some(append(movable, stranded...)), "the ports"), c.Name()), err)
	}
	fmt.Fprintf(r.cmd.OutOrStdout(), "%s is drained: %d moved, %d stay\n", c.Name(), moved, len(stranded))
	return nil
}

// areAllHeld reports whether each port that a chassis is a candidate for is on some chassis.
func areAllHeld(south ovsdb.Conn, c sb.Chassis) bool {
	data := south.View().Data
	for p := range sb.PortBindingTable.All(data) {
		if _, isHeld := p.Chassis(); !isHeld && slices.ContainsFunc(chassis.Candidates(data, p), func(other sb.Chassis) bool {
			return other.UUID() == c.UUID()
		}) {
			return false
		}
	}
	return true
}

func (r *reach) deleteChassis(south ovsdb.Conn, c sb.Chassis, force bool) error {
	const patience = 2 * time.Second
	if !force {
		if _, err := chassis.AskOne[agent.Status](r.ctx(), south, chassis.TopicStatus, patience, c.Name()); err == nil {
			return fmt.Errorf("kiln still runs on %s, and would register it again: drain it and stop kiln there, or use --force", c.Name())
		}
	}
	// The objects go first: the chassis's row is what leads to them, if this has to be repeated.
	if node := c.ExternalIDs().Get(chassis.NodeKey); node != "" {
		store, err := r.store()
		// A host that has got another system-id keeps its Node.
		if err == nil && belongsTo(store.View().Node(node), c) {
			err = store.DeleteNode(r.ctx(), node)
		}
		if err != nil && !errors.Is(err, errKubernetes) {
			return err
		}
	}
	if err := south.Transact(r.ctx(), chassis.Removal(c.Name())...); err != nil {
		return err
	}
	fmt.Fprintln(r.cmd.OutOrStdout(), "deleted the chassis", c.Name())
	if r.settings["tls-cert"] != "" {
		fmt.Fprintf(r.cmd.ErrOrStderr(), "its certificate stays good until `kiln remove %s`\n", c.Name())
	}
	return nil
}

func belongsTo(node *objects.Node, c sb.Chassis) bool {
	return node != nil && node.Annotations[objects.AnnotationChassis] == c.Name()
}
