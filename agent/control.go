package agent

import (
	"context"
	"strconv"
	"strings"

	"kiln/agent/appctl"
	"kiln/agent/health"
	"kiln/agent/node"
	"kiln/agent/northd"
)

// control serves a role's socket for ovn-appctl. The role goes on without one.
func (a *agent) control(role *health.Role, daemon string, commands appctl.Commands) task {
	commands["version"] = appctl.Says(func() string { return daemon + " (kiln) " + Version() })
	commands["exit"] = appctl.Command{
		Usage: "[--restart]", Run: func(context.Context, []string) (string, error) { return "", nil }, Then: a.stop,
	}
	return func(ctx context.Context) error {
		if err := commands.WithCommon(a.Level).ServeAs(ctx, a.RunDir, daemon); err != nil {
			a.log.Warn("there is no socket for ovn-appctl", "role", role.Report().Role, "cause", err)
		}
		<-ctx.Done()
		return nil
	}
}

func connectionStatus(role *health.Role, condition string) appctl.Command {
	return appctl.Says(func() string {
		if role.Report().Holds(condition) {
			return "connected"
		}
		return "not connected"
	})
}

func (a *agent) controlNode(role *health.Role, i *node.Inspector) task {
	lists := func(list func(context.Context) ([]string, error)) appctl.Command {
		return appctl.Command{Run: func(ctx context.Context, _ []string) (string, error) {
			lines, err := list(ctx)
			return strings.Join(append(lines, ""), "\n"), err
		}}
	}
	recompute := appctl.Command{Run: func(ctx context.Context, _ []string) (string, error) { return "", i.Recompute(ctx) }}
	return a.control(role, "ovn-controller", appctl.Commands{
		"connection-status": connectionStatus(role, node.SouthboundConnected),

		"recompute": recompute, "inc-engine/recompute": recompute, "sb-cluster-state-reset": recompute,
		"ct-zone-list": lists(i.Zones), "group-table-list": lists(i.Groups), "meter-table-list": lists(i.Meters),

		"debug/pause":  appctl.Does(func() { i.SetPaused(true) }),
		"debug/resume": appctl.Does(func() { i.SetPaused(false) }),
		"debug/status": appctl.Says(func() string {
			if i.IsPaused() {
				return "paused"
			}
			return "running"
		}),
		"inject-pkt": {Usage: "MICROFLOW", Run: func(ctx context.Context, args []string) (string, error) {
			return "", i.Inject(ctx, args[0])
		}},
	})
}

func (a *agent) controlNorthd(role *health.Role, c *northd.Control) task {
	restart := appctl.Does(c.Restart)
	return a.control(role, "ovn-northd", appctl.Commands{
		"nb-connection-status": connectionStatus(role, "NorthboundConnected"),
		"sb-connection-status": connectionStatus(role, "SouthboundConnected"),

		"inc-engine/recompute": restart, "nb-cluster-state-reset": restart, "sb-cluster-state-reset": restart,

		"pause":     appctl.Does(func() { c.SetPaused(true) }),
		"resume":    appctl.Does(func() { c.SetPaused(false) }),
		"is-paused": appctl.Says(func() string { return strconv.FormatBool(c.IsPaused()) }),
		"status": appctl.Says(func() string {
			switch {
			case c.IsPaused():
				return "Status: paused"
			case role.Report().IsActive():
				return "Status: active"
			}
			return "Status: standby"
		}),
	})
}
