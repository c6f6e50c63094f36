package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"kiln/agent/db"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/stockfile"
	"kiln/raft"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "backup DIR", Short: "Write each database to a file in DIR that ovsdb-server can open too", Args: cobra.ExactArgs(1),
		RunE: runBackup,
	}
	cmd.Flags().Bool("allow-stale", false, "back up a member that is cut off, and so may lack the latest writes")
	return cmd
}

func dbCommand() *cobra.Command {
	restore := &cobra.Command{
		Use: "restore DIR|FILE...", Short: "Replace databases with those of a backup", Args: cobra.MinimumNArgs(1), RunE: runRestore,
	}
	load := &cobra.Command{
		Use: "import [FILE...]", Short: "Replace databases with those of ovsdb-server's files, or of a live server", RunE: runRestore,
	}
	load.Flags().String("nb", "", "take the Northbound from these `REMOTES`")
	load.Flags().String("sb", "", "take the Southbound from these `REMOTES`")
	addTLSFlags(load)
	cmd := &cobra.Command{Use: "db", Short: "Back up, restore and import the databases"}
	for _, sub := range []*cobra.Command{backupCommand(), restore, load} {
		addLocalFlags(sub)
		cmd.AddCommand(sub)
	}
	cmd.AddCommand(backupsCommand())
	cmd.AddCommand(orderCommand("compact", "Take a snapshot on this member now", "compact", cobra.NoArgs, nil))
	return cmd
}

func runBackup(cmd *cobra.Command, args []string) error {
	query := ""
	if allowsStale, _ := cmd.Flags().GetBool("allow-stale"); allowsStale {
		query = "?" + db.StaleParameter
	}
	return writeBackup(cmd, args[0], func(name string, read func(io.Reader) error) error {
		return exchange(cmd, http.MethodGet, path.Join(db.DatabasesRoute, name)+query, nil, read)
	})
}

// writeBackup has fetch give each database, and without a name their list.
func writeBackup(cmd *cobra.Command, dir string, fetch func(name string, read func(io.Reader) error) error) error {
	var databases map[string]int
	err := fetch("", func(body io.Reader) error { return json.UnmarshalRead(body, &databases) })
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(databases)) {
		if name != filepath.Base(name) {
			return fmt.Errorf("%q is not the name of a database", name)
		}
		file := filepath.Join(dir, name+".db")
		fmt.Fprintf(cmd.OutOrStdout(), "writing %s, about %d rows\n", file, databases[name])
		err := fetch(name, func(body io.Reader) error { return writeWhole(file, body) })
		if err != nil {
			return err
		}
	}
	return nil
}

// writeWhole replaces an earlier backup only with a complete one.
func writeWhole(path string, content io.Reader) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".backup")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return raft.SyncDirectories(filepath.Dir(path))
}

// runRestore reads every source before it replaces any database.
func runRestore(cmd *cobra.Command, args []string) error {
	sources, err := readFiles(cmd, args)
	for flag, name := range map[string]string{"nb": nb.Name, "sb": sb.Name} {
		if remotes, _ := cmd.Flags().GetString(flag); remotes != "" && err == nil {
			var data *ovsdb.Snapshot
			data, err = readServer(cmd, remotes, name)
			sources = append(sources, data)
		}
	}
	if err != nil {
		return err
	}
	if len(sources) == 0 {
		return errors.New("there is nothing to read: give a file, a directory of *.db files, or a server")
	}
	served, err := ask[map[string]int](cmd, db.DatabasesRoute)
	if err != nil {
		return err
	}
	for _, source := range sources {
		if _, isServed := served[source.Schema().Name]; !isServed {
			return fmt.Errorf("there is no database %s, so nothing is replaced", source.Schema().Name)
		}
	}
	route := db.DatabasesRoute
	if cmd.Name() == "restore" {
		route += "?" + db.OlderParameter
	}
	// Each database comes before the one that is computed from it.
	slices.SortFunc(sources, func(a, b *ovsdb.Snapshot) int { return strings.Compare(a.Schema().Name, b.Schema().Name) })
	for i := 0; err == nil && i < len(sources); i++ {
		var content bytes.Buffer
		fmt.Fprintf(cmd.OutOrStdout(), "replacing %s with %d rows\n", sources[i].Schema().Name, db.RowsIn(sources[i]))
		if err = stockfile.Write(&content, sources[i]); err == nil {
			err = exchange(cmd, http.MethodPost, route, &content, nil)
		}
	}
	return err
}

func readFiles(cmd *cobra.Command, paths []string) (sources []*ovsdb.Snapshot, err error) {
	for ; len(paths) > 0; paths = paths[1:] {
		if entries, err := os.ReadDir(paths[0]); err == nil {
			for _, entry := range entries {
				if filepath.Ext(entry.Name()) == ".db" {
					paths = append(paths, filepath.Join(paths[0], entry.Name()))
				}
			}
			continue
		}
		fmt.Fprintln(cmd.OutOrStdout(), "reading", paths[0])
		content, err := os.ReadFile(paths[0])
		if err != nil {
			return nil, err
		}
		file, err := stockfile.Read(bytes.NewReader(content))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", paths[0], err)
		}
		for _, warning := range file.Warnings {
			fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s\n", paths[0], warning)
		}
		name := file.Data.Schema().Name
		if slices.ContainsFunc(sources, func(s *ovsdb.Snapshot) bool { return s.Schema().Name == name }) {
			return nil, fmt.Errorf("%s: another file holds %s too", paths[0], name)
		}
		sources = append(sources, file.Data)
	}
	return sources, nil
}

func readServer(cmd *cobra.Command, remotes, name string) (*ovsdb.Snapshot, error) {
	const patience, reportEvery = 2 * time.Minute, 5 * time.Second
	r, err := newReach(cmd)
	if err != nil {
		return nil, err
	}
	open, err := r.opener(remotes)
	if err != nil {
		return nil, err
	}
	wake := make(chan struct{}, 1)
	conn := open(ovsdb.Subscription{Database: name, Wake: wake})
	defer conn.Close()
	for giveUp, report := time.Now().Add(patience), time.Now(); ; {
		view := conn.View()
		if view.Current {
			return view.Data, nil
		}
		if time.Now().After(report) {
			fmt.Fprintf(cmd.OutOrStdout(), "reading %s: %s\n", name, view.Reason)
			report = time.Now().Add(reportEvery)
		}
		if time.Now().After(giveUp) || !wait.For(cmd.Context(), wake, report) {
			return nil, fmt.Errorf("cannot read %s: %s", name, view.Reason)
		}
	}
}
