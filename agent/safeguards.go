package agent

import (
	"context"
	"log/slog"
	"maps"
	"path/filepath"
	"time"

	"kiln/agent/backup"
	"kiln/agent/health"
	"kiln/agent/wait"
	"kiln/config"
)

// safeguards returns what guards the databases against their loss. A zone can compute its own again.
func (a *agent) safeguards(log *slog.Logger, role *health.Role) []task {
	if a.Zone {
		return nil
	}
	tasks := []task{a.watchVoters(role)}
	if a.Backup.Interval == 0 {
		return tasks
	}
	dir := config.BackupDir(a.Backup.Dir, a.DataDir)
	if whole, err := filepath.Abs(dir); err == nil {
		dir = whole
	}
	a.backups = backup.New(backup.Config{
		Log: log, Health: role, Host: a.Name, Dir: dir, Interval: a.Backup.Interval, Keep: a.Backup.Keep, Databases: a.db.Current,
		Origin: func() backup.Origin {
			member := a.db.Member.State()
			return backup.Origin{ClusterID: member.ClusterID, ServerID: member.ServerID}
		},
	})
	return append(tasks, func(ctx context.Context) error { a.backups.Run(ctx); return nil })
}

var twoVoters = health.Problem{
	Subject: "the cluster", Severity: health.Notice,
	Message: "two central hosts are not yet safe: if either fails, nothing can be changed. Add a third with `kiln join --central`",
}

// watchVoters keeps the notice twoVoters. Only a survey tells who has a vote, and it asks
// every member. So there is one only after a change, and while a member waits for its vote.
func (a *agent) watchVoters(role *health.Role) task {
	const poll = 500 * time.Millisecond
	return func(ctx context.Context) error {
		notices := role.NewStanding()
		var settled map[string]string
		for wait.Pause(ctx, poll) {
			members := a.db.Member.Status().Members
			if maps.Equal(members, settled) {
				continue
			}
			voters := 0
			for _, m := range a.db.Member.Survey(ctx).Members {
				if m.Voter {
					voters++
				}
			}
			settled = nil
			if voters == len(members) {
				settled = members
			}
			if voters == 2 {
				notices.Replace(twoVoters)
			} else {
				notices.Replace()
			}
		}
		return nil
	}
}
