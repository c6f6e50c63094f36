package agent

import (
	"context"
	"slices"

	"kiln/agent/controller"
	"kiln/agent/enforcement"
	"kiln/agent/health"
	"kiln/agent/node/attach"
	"kiln/agent/objects"
	"kiln/config"
	"kiln/ovsdb"
)

// reportsOf returns those of some roles, as far as the process has them.
func (a *agent) reportsOf(names ...config.Role) (reports []health.Report) {
	for _, role := range a.roles {
		if slices.Contains(names, config.Role(role.Name())) {
			// Without the plugin no new Pod starts, but changes arrive.
			reports = append(reports, role.Readiness().Without(attach.Installed))
		}
	}
	return reports
}

func (a *agent) isReady(name config.Role) bool {
	reports := a.reportsOf(name)
	return len(reports) > 0 && reports[0].Ready
}

func (a *agent) view() objects.View {
	store := a.store()
	if store == nil {
		return objects.View{}
	}
	return store.View()
}

// reportHost runs beside the role node, for as long as that uses one Southbound.
func (a *agent) reportHost(ctx context.Context, south ovsdb.Conn, chassis string, isContested func() bool) {
	reporter := enforcement.Reporter{Node: a.Name, Objects: a.view, Version: Version()}
	for _, role := range a.roles {
		reporter.HostRoles = append(reporter.HostRoles, role.Name())
	}
	if a.Zone {
		reporter.Mailbox = enforcement.ZoneMailbox(a.store(), a.Name)
		reporter.Zone = a.zoneBoard
		reporter.Roles = func() []health.Report {
			return a.reportsOf(config.RoleDB, config.RoleController, config.RoleNorthd, config.RoleNode)
		}
	} else {
		// Without a Node there is no controller to read the report.
		reporter.Mailbox = enforcement.ChassisMailbox(south, chassis, func() bool { return !isContested() && a.view().Node(a.Name) != nil })
		reporter.Roles = func() []health.Report { return a.reportsOf(config.RoleNode) }
		reporter.Obstacle = func() string {
			if !a.view().Current {
				return "it does not reach the object store"
			}
			return ""
		}
	}
	reporter.Run(ctx)
}

// reportNorthd is for central mode. A zone's northd is part of its host.
func (a *agent) reportNorthd(role *health.Role) task {
	return func(ctx context.Context) error {
		north := a.nb(enforcement.NorthdSubscription())
		defer north.Close()
		reporter := enforcement.Reporter{
			Mailbox: enforcement.NorthdMailbox(north, role.IsActive),
			Roles:   func() []health.Report { return a.reportsOf(config.RoleNorthd) },
		}
		reporter.Run(ctx)
		return nil
	}
}

// monitorHosts reads the reports for a controller in central mode, or for a manager.
func (a *agent) monitorHosts(cfg controller.Config) task {
	monitor := enforcement.Monitor{
		Board: cfg.Hosts, Objects: cfg.Objects, NB: cfg.NB, SB: cfg.SB, IsActive: cfg.Health.IsActive,
		HasWitness: func() bool { return a.isReady(config.RoleNode) && a.view().Node(a.Name) != nil },
		HasNorthd:  func() bool { return a.isReady(config.RoleNorthd) },
	}
	return func(ctx context.Context) error {
		monitor.Run(ctx)
		return nil
	}
}
