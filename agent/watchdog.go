package agent

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"kiln/agent/wait"
)

// longestRound is when a role counts as stuck, unless systemd has a watchdog time.
const longestRound = time.Minute

func watchdogTime() time.Duration {
	limit, _ := daemon.SdWatchdogEnabled(false)
	return limit
}

// stuck names a role whose round has long made no progress. To end a round that is only large would just
// begin it again. A role that waits for a database or for a quorum does so between rounds.
func (a *agent) stuck() error {
	for _, role := range a.roles {
		if stalled := role.Stalled(); stalled > cmp.Or(watchdogTime(), longestRound) {
			return fmt.Errorf("the role %s has been in one round, without progress, for %v", role.Report().Role, stalled.Round(time.Second))
		}
	}
	return nil
}

// feedWatchdog also tells `systemctl status` how the roles are.
func (a *agent) feedWatchdog(ctx context.Context) error {
	const feedsPerLimit, longestPause = 4, 2 * time.Second
	pause := min(cmp.Or(watchdogTime()/feedsPerLimit, longestPause), longestPause)
	for more, wasStuck := true, false; more; more = wait.Pause(ctx, pause) {
		err := a.stuck()
		if err != nil && !wasStuck {
			a.log.Error("a role is stuck", "cause", err)
		}
		// Taking the status shows that the locks which it needs are free.
		// A second line would be taken for another assignment.
		state := "STATUS=" + strings.ReplaceAll(cmp.Or(a.status().Obstacle(), "ready"), "\n", "; ")
		wasStuck = err != nil
		if wasStuck {
			state = "STATUS=" + err.Error()
		} else if watchdogTime() > 0 {
			state = daemon.SdNotifyWatchdog + "\n" + state
		}
		_, _ = daemon.SdNotify(false, state)
	}
	// The signs of life end here, before the roles stop.
	_, _ = daemon.SdNotify(false, daemon.SdNotifyStopping)
	return nil
}
