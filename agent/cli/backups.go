package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/agent/backup"
	"kiln/agent/health"
	"kiln/config"
)

func backupsCommand() *cobra.Command {
	var format outputFormat
	cmd := &cobra.Command{
		Use: "backups [DIR]", Short: "List the scheduled backups of this host, or those in DIR", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := backupDirOf(cmd, args)
			if err != nil {
				return err
			}
			list, err := backup.List(dir)
			if err != nil {
				return err
			}
			return format.print(cmd.OutOrStdout(), list, func(w io.Writer) { printBackups(w, dir, list) })
		},
	}
	format.addFlag(cmd)
	addLocalFlags(cmd)
	return cmd
}

// backupDirOf falls back on the configuration, as backups are needed most when kiln does not start.
func backupDirOf(cmd *cobra.Command, args []string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	running, _ := ask[agent.Endpoints](cmd, agent.EndpointsRoute)
	if dir := running["backup-dir"]; dir != "" {
		return dir, nil
	}
	given, err := config.Lookup(cmd.Flags(), "backup-dir")
	if err != nil {
		return "", err
	}
	dataDir, err := config.Lookup(cmd.Flags(), "data-dir")
	return config.BackupDir(given, dataDir), err
}

func printBackups(w io.Writer, dir string, list []backup.Backup) {
	const mebibyte = 1 << 20
	if len(list) == 0 {
		fmt.Fprintf(w, "There is no scheduled backup in %s.\n", dir)
		return
	}
	latest := map[string]backup.Origin{}
	for _, b := range list {
		latest[b.Host] = b.Origin
	}
	fmt.Fprintln(w, "TAKEN\tROWS\tSIZE\tPATH\tNOTE")
	for _, b := range list {
		rows, size := b.Size()
		note := ""
		if b.Origin != latest[b.Host] {
			note = "from before the data was lost or recovered"
		}
		note = health.Printable(cmp.Or(b.Damage, note))
		fmt.Fprintf(w, "%s\t%d\t%.1f MiB\t%s\t%s\n", moment(b.Time), rows, float64(size)/mebibyte, b.Path, note)
	}
}
