package agent

import (
	"context"
	"fmt"
	"time"

	"kiln/agent/health"
	"kiln/agent/node/attach"
	"kiln/agent/objects"
	"kiln/agent/wait"
)

// left returns this host's own setting. The cluster follows that of the controller or manager that writes.
func (a *agent) left() objects.Left {
	return objects.Left{DefaultNetwork: a.Beside.DefaultNetwork, Services: a.Beside.Services, Policies: a.Beside.Policies}
}

func (a *agent) installation(socket string) attach.Installation {
	i := attach.Installation{BinDir: a.CNIBinDir, ConfDir: a.CNIConfDir, Socket: socket, Chain: a.Beside.CNIChain}
	if !a.Beside.DefaultNetwork {
		i.ConfFile = a.Beside.CNIFile
	}
	return i
}

// watchLeft reports a setting that is not the cluster's. It comes after all roles are prepared.
func (a *agent) watchLeft() task {
	standing := a.roles[len(a.roles)-1].NewStanding()
	return func(ctx context.Context) error {
		for wait.Pause(ctx, time.Second) {
			inForce, isDecided := a.view().Left()
			if isDecided {
				standing.Replace(checkLeft(a.left(), inForce, a.decides())...)
			}
		}
		return nil
	}
}

// checkLeft lets a host that only follows go without the setting.
func checkLeft(own, inForce objects.Left, mayDecide bool) []health.Problem {
	if own == inForce || !mayDecide && own == (objects.Left{}) {
		return nil
	}
	message := fmt.Sprintf("this host has %v, but the cluster leaves %v to others: give all hosts the same", own, inForce)
	if mayDecide {
		message += ", or the cluster changes when this one takes over"
	}
	return []health.Problem{{Subject: "left-to-others", Message: message, Severity: health.Fault}}
}
