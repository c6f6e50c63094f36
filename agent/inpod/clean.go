package inpod

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"kiln/agent"
	"kiln/agent/uninstall"
	"kiln/agent/wait"
	"kiln/config"
)

// Cleaning is the places that the chart's Pods have used on a host.
type Cleaning struct {
	Node       *config.Config
	CentralDir string
	OVS        OpenVSwitch
}

// Run undoes what the Pods have done to the host. It keeps the databases' backups.
func (c Cleaning) Run(ctx context.Context) error {
	if isListening(filepath.Join(c.Node.RunDir, agent.Socket)) {
		return errors.New("kiln still runs on this host: uninstall it first")
	}
	if err := openSysctls(); err != nil {
		return err
	}
	// With that setting, the plugin's files count as the node's.
	c.Node.Kubeconfig = os.DevNull
	_, err := os.Stat(c.OVS.database())
	isOurs := err == nil && !c.OVS.answers()
	running, stop := context.WithCancel(ctx)
	var daemons sync.WaitGroup
	defer daemons.Wait()
	defer stop()
	if isOurs {
		daemons.Go(func() {
			err := c.OVS.Run(running)
			if err != nil {
				c.OVS.Log.Error("Open vSwitch does not start", "cause", err)
				stop()
			}
		})
		for !c.OVS.answers() && wait.Pause(running, retryPause/10) {
		}
	}
	undone, err := uninstall.Host(running, c.Node)
	for _, what := range undone {
		c.OVS.Log.Info("removed " + what)
	}
	if err != nil {
		return err
	}
	// Bridges that are left are an operator's, and so is their database then.
	bridges, err := c.OVS.tool(running, "ovs-vsctl", "--timeout=60", "list-br")
	stop()
	daemons.Wait()
	if !isOurs {
		err = nil
	} else if err == nil && bridges == "" {
		err = errors.Join(empty(c.OVS.DataDir), empty(c.OVS.RunDir))
	}
	return errors.Join(err, empty(c.Node.DataDir), empty(c.Node.RunDir), empty(c.CentralDir, "backups"))
}

func empty(dir string, kept ...string) error {
	entries, failures := os.ReadDir(dir)
	for _, entry := range entries {
		if !slices.Contains(kept, entry.Name()) {
			failures = errors.Join(failures, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return failures
}
