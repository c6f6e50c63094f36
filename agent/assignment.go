package agent

import (
	"context"
	"strings"

	"kiln/agent/cobaltcore"
	"kiln/agent/node"
	"kiln/ovsdb"
)

// followAssignment has a ChassisAssignment decide on the role node, if the Companion has one.
func (a *agent) followAssignment(cfg *node.Config) task {
	follower := a.Companion.Follower
	if follower == nil {
		return func(ctx context.Context) error { <-ctx.Done(); return nil }
	}
	host := cobaltcore.Host{OVS: cfg.OVS, Health: cfg.Health, Dial: cfg.Dial}
	cfg.Duty = func() node.Duty { return follower.Duty(host, a.duty()) }
	cfg.Dial = func(remotes string) (ovsdb.Opener, error) {
		open, err := host.Dial(remotes)
		return cobaltcore.Probing(host.OVS, open), err
	}
	if cfg.SB != nil {
		cfg.SB = cobaltcore.Probing(host.OVS, cfg.SB)
	}
	return func(ctx context.Context) error { follower.Run(ctx, host); return nil }
}

// podObstacle lets a Pod that only waits for an assignment count as ready, or its DaemonSet would never be.
func (a *agent) podObstacle() string {
	obstacle := a.status().Obstacle()
	if a.Companion.Follower != nil && strings.Contains(obstacle, node.NoChassis) {
		return ""
	}
	return obstacle
}
