package agent

import (
	"context"

	"kiln/agent/appctl"
	"kiln/agent/health"
	"kiln/agent/node"
)

// control serves a role's socket for ovn-appctl. The role goes on without one.
func (a *agent) control(role *health.Role, daemon string, commands appctl.Commands) task {
	commands["version"] = appctl.Says(func() string { return daemon + " (kiln) " + Version() })
	commands["exit"] = appctl.Command{
		Usage: "[--restart]", Run: func(context.Context, []string) (string, error) { return "", nil }, Then: a.stop,
	}
	return func(ctx context.Context) error {
		if err := commands.ServeAs(ctx, a.RunDir, daemon); err != nil {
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

func (a *agent) controlNode(role *health.Role) task {
	return a.control(role, "ovn-controller", appctl.Commands{"connection-status": connectionStatus(role, node.SouthboundConnected)})
}

func (a *agent) controlNorthd(role *health.Role) task {
	return a.control(role, "ovn-northd", appctl.Commands{
		"nb-connection-status": connectionStatus(role, "NorthboundConnected"),
		"sb-connection-status": connectionStatus(role, "SouthboundConnected"),
		"status": appctl.Says(func() string {
			if role.Report().IsActive() {
				return "Status: active"
			}
			return "Status: standby"
		}),
	})
}
