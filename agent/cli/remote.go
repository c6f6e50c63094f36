package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/agent/objects/embedded"
	"kiln/agent/wait"
	"kiln/config"
	"kiln/ovsdb"
	"kiln/ovsdb/client"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

const (
	connectPatience = 5 * time.Second
	// loadPatience is for a database that has answered, and may be large.
	loadPatience = 2 * time.Minute
)

// addTLSFlags declares how a command proves itself to ssl remotes.
func addTLSFlags(cmd *cobra.Command) {
	for _, key := range []string{"tls-cert", "tls-key", "tls-ca"} {
		cmd.Flags().String(key, "", "the `FILE` for ssl remotes (default: as in the configuration)")
	}
}

// addReachFlags declares how a command finds the databases.
func addReachFlags(cmd *cobra.Command) {
	addLocalFlags(cmd)
	addTLSFlags(cmd)
	cmd.Flags().String("nb", "", "Northbound `REMOTES` (default: those of the kiln on this host)")
	cmd.Flags().String("sb", "", "Southbound `REMOTES` (default: those of the kiln on this host)")
	cmd.Flags().String("objects", "", "`REMOTES` of the embedded object store, where they differ from sb")
}

// A reach is a command's way to the databases.
type reach struct {
	cmd *cobra.Command
	// settings come from the flags, else from the running kiln, else from the environment and the configuration.
	settings agent.Endpoints
	closers  []func()
	opened   *embedded.Store
	// isRunning means that a kiln on this host has answered.
	isRunning bool
}

func isRemote(cmd *cobra.Command) bool {
	return cmd.Flags().Changed("nb") || cmd.Flags().Changed("sb") || cmd.Flags().Changed("objects")
}

func newReach(cmd *cobra.Command) (*reach, error) {
	r := &reach{cmd: cmd, settings: agent.Endpoints{}}
	var running agent.Endpoints
	if !isRemote(cmd) {
		running, _ = ask[agent.Endpoints](cmd, agent.EndpointsRoute) // without one, the configuration says
	}
	r.isRunning = running != nil
	for _, key := range []string{"nb", "sb", "objects", "kubeconfig", "tls-cert", "tls-key", "tls-ca", "ovs-run-dir"} {
		value, err := config.Lookup(cmd.Flags(), key)
		if err != nil {
			return nil, err
		}
		r.settings[key] = value
		if !cmd.Flags().Changed(key) {
			r.settings[key] = cmp.Or(running[key], value)
		}
	}
	return r, nil
}

// withReach makes the RunE of a command that has addReachFlags.
func withReach(run func(r *reach, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		r, err := newReach(cmd)
		if err != nil {
			return err
		}
		defer r.close()
		return run(r, args)
	}
}

func (r *reach) close() {
	for _, end := range r.closers {
		end()
	}
}

func (r *reach) ctx() context.Context { return r.cmd.Context() }

func (r *reach) opener(remotes string) (ovsdb.Opener, error) {
	log := slog.New(slog.DiscardHandler)
	identity, err := agent.LoadTLS(&config.Config{
		TLSCert: r.settings["tls-cert"], TLSKey: r.settings["tls-key"], TLSCA: r.settings["tls-ca"],
	}, log)
	if err != nil {
		return nil, err
	}
	return client.Opener(log, identity, remotes)
}

func (r *reach) remotes(key string) (string, error) {
	if r.settings[key] == "" {
		return "", fmt.Errorf("no kiln that knows %s runs here: run this on a central host, or give --%[1]s", key)
	}
	return r.settings[key], nil
}

// connect returns once the tables are loaded. With none, it follows all.
func (r *reach) connect(key, database string, tables []string) (ovsdb.Conn, error) {
	remotes, err := r.remotes(key)
	if err != nil {
		return nil, err
	}
	open, err := r.opener(remotes)
	if err != nil {
		return nil, err
	}
	// A first connection for no rows tells a database that is down from one that is large.
	if _, err := r.await(open, ovsdb.Subscription{Database: database, Tables: []string{"Connection"}}, connectPatience); err != nil {
		return nil, err
	}
	return r.await(open, ovsdb.Subscription{Database: database, Tables: tables}, loadPatience)
}

func (r *reach) await(open ovsdb.Opener, s ovsdb.Subscription, patience time.Duration) (ovsdb.Conn, error) {
	wake := make(chan struct{}, 1)
	s.Wake = wake
	conn := open(s)
	r.closers = append(r.closers, conn.Close)
	for giveUp := time.Now().Add(patience); !conn.View().Current; {
		if time.Now().After(giveUp) || !wait.For(r.ctx(), wake, giveUp) {
			return nil, fmt.Errorf("%s is out of reach: %s", s.Database, conn.View().Reason)
		}
	}
	return conn, nil
}

func (r *reach) north(tables ...string) (ovsdb.Conn, error) { return r.connect("nb", nb.Name, tables) }
func (r *reach) south(tables ...string) (ovsdb.Conn, error) { return r.connect("sb", sb.Name, tables) }

// northOrNothing is for a command that only names things better with the Northbound.
func (r *reach) northOrNothing() *ovsdb.Snapshot {
	north, err := r.north()
	if err != nil {
		fmt.Fprintln(r.cmd.ErrOrStderr(), "kiln: objects are not named:", err)
		return nil
	}
	return north.View().Data
}

// store returns the embedded one.
func (r *reach) store() (*embedded.Store, error) {
	if r.settings["kubeconfig"] != "" && !isRemote(r.cmd) {
		return nil, errKubernetes
	} else if r.opened != nil && r.opened.View().Current {
		return r.opened, nil
	}
	remotes, err := r.remotes("sb")
	if r.settings["objects"] != "" {
		remotes, err = r.settings["objects"], nil
	}
	if err != nil {
		return nil, err
	}
	open, err := r.opener(remotes)
	if err != nil {
		return nil, err
	}
	store := embedded.Open(open)
	wake := make(chan struct{}, 1)
	r.closers = append(r.closers, store.Close)
	r.opened = store
	defer store.Notify(wake)()
	for giveUp := time.Now().Add(connectPatience); !store.View().Current; {
		if time.Now().After(giveUp) || !wait.For(r.ctx(), wake, giveUp) {
			return nil, fmt.Errorf("the object store is out of reach: %s", store.View().Reason)
		}
	}
	return store, nil
}
