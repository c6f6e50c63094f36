package config

import (
	"cmp"
	"path/filepath"
	"strconv"
	"time"
)

// Backup is the schedule of the role db. It is off if the Interval is zero.
type Backup struct {
	// Dir is as it was given. BackupDir knows the default.
	Dir      string
	Interval time.Duration
	Keep     int
}

// BackupDir returns the place of scheduled backups, from the settings backup-dir and data-dir.
func BackupDir(given, dataDir string) string { return cmp.Or(given, filepath.Join(dataDir, "backups")) }

func backupSettings() []setting {
	return []setting{
		{
			name: "backup-dir", shape: text, initial: "", usage: "db: `DIR` for scheduled backups (default: backups in data-dir)",
			apply: func(c *Config, v []string) error { c.Backup.Dir = v[0]; return nil },
		},
		// As a number, since a file may give a bare 0.
		{
			name: "backup-interval", shape: number, initial: "6h",
			usage: "db: the `TIME` between scheduled backups; 0 turns them off",
			apply: parseBackupInterval,
		},
		{
			name: "backup-keep", shape: number, initial: "12",
			usage: "db: the `NUMBER` of scheduled backups to keep, from 1 to 1000",
			apply: parseBackupKeep,
		},
	}
}

func parseBackupInterval(c *Config, v []string) error {
	interval, err := time.ParseDuration(v[0])
	if err != nil || interval != 0 && interval < time.Second {
		return expected("a time such as 6h or 30m, of at least 1s, or 0", v[0])
	}
	c.Backup.Interval = interval
	return nil
}

func parseBackupKeep(c *Config, v []string) error {
	const most = 1000
	keep, err := strconv.Atoi(v[0])
	if err != nil || keep < 1 || keep > most {
		return expected("a number from 1 to 1000", v[0])
	}
	c.Backup.Keep = keep
	return nil
}
