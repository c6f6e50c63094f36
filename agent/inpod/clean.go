package inpod

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"kiln/agent"
	"kiln/agent/admission"
	"kiln/agent/node"
	"kiln/agent/uninstall"
	"kiln/agent/wait"
	"kiln/config"
	"kiln/raft"
)

// Cleaning is the places that the chart's Pods have used on a host.
type Cleaning struct {
	Node       *config.Config
	CentralDir string
	OVS        OpenVSwitch
}

// Run undoes what the Pods have done to the host. It keeps the databases' backups.
func (c Cleaning) Run(ctx context.Context) error {
	_, err := raft.ClusterIn(c.OVS.Log, c.CentralDir)
	if errors.Is(err, raft.ErrInUse) || isListening(filepath.Join(c.Node.RunDir, agent.Socket)) {
		return errors.New("kiln still runs on this host: uninstall it first")
	}
	if err := openSysctls(); err != nil {
		return err
	}
	// With that setting, the plugin's files count as the node's.
	c.Node.Kubeconfig = os.DevNull
	_, err = os.Stat(c.OVS.database())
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
		err = removeAll(c.OVS.DataDir, "conf.db", "conf.db.before-conversion", ".conf.db.~lock~", "pod.lock")
	}
	ofCentral := slices.Concat(raft.Files, []string{admission.TermsFile, podDir, formerPrefix + "*", "damaged"})
	return errors.Join(err, removeAll(c.CentralDir, ofCentral...), removeAll(c.Node.DataDir, slices.Concat(ofCentral, node.Files)...),
		removeAll(c.Node.RunDir, "*"))
}

// removeAll goes by patterns of names, as the operator may keep other files in the directory.
func removeAll(dir string, patterns ...string) (failures error) {
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(dir), pattern)
		for _, name := range names {
			failures = errors.Join(failures, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	return failures
}
