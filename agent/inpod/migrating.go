package inpod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"kiln/agent"
	"kiln/agent/migrate/stage"
	"kiln/agent/objects"
	"kiln/agent/objects/kubernetes"
	"kiln/agent/wait"
	"kiln/cni"
)

// handoverPoll is short, as a host forwards nothing between Kube-OVN's processes and kiln's.
const handoverPoll = 20 * time.Millisecond

// isMigrating reports whether `kiln migrate kube-ovn` tells the Pods what to do.
func isMigrating() bool { return os.Getenv(stage.Variable) != "" }

// showStage is for the command, which cannot tell from readiness whether the process has started anew.
func (p *pod) showStage(text string) error {
	return writeFile(filepath.Join(p.runDir, stage.File), []byte(text), 0o644)
}

// untilOutdated runs work until the watcher calls its function, and then asks for a restart.
func untilOutdated(ctx context.Context, watch func(context.Context, func()), work func(context.Context) error) error {
	outdated := fmt.Errorf("%w: the migration has taken a step", ErrRestart)
	running, stop := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { watch(running, func() { stop(outdated) }) })
	err := work(running)
	stop(nil)
	watcher.Wait()
	if errors.Is(context.Cause(running), outdated) {
		return outdated
	}
	return err
}

// runCentral holds northd and the controller back for as long as a migration needs that.
func (p *pod) runCentral(ctx context.Context, settings Settings, companion agent.Companion) error {
	if !isMigrating() {
		return p.run(ctx, settings, companion)
	}
	phase := func() stage.Phase { return p.record.Load().Data.Phase }
	companion.HoldsController = func() bool { return phase() != stage.Taken }
	hasNorthd, shown := phase().HasNorthd(), stage.WithNorthd
	if !hasNorthd {
		settings["role"], shown = "db,controller", stage.WithoutNorthd
	}
	watch := func(ctx context.Context, outdate func()) {
		for phase().HasNorthd() == hasNorthd {
			if !wait.Pause(ctx, retryPause/10) {
				return
			}
		}
		outdate()
	}
	return untilOutdated(ctx, watch, func(ctx context.Context) error {
		if err := p.showStage(shown); err != nil {
			return err
		}
		return p.run(ctx, settings, companion)
	})
}

// runStage does as much as the label of the Pod's Node says.
func (p *pod) runStage(ctx context.Context, settings Settings, companion agent.Companion) error {
	var now stage.Stage
	err := p.retry(ctx, "the Node", func() error {
		node, err := p.ownNode(ctx)
		if err == nil {
			now = stage.Stage(node.Labels[stage.Label])
			return writeFile(p.file(stage.File), []byte(now), 0o600)
		}
		// The way to the API server may need this agent.
		kept, keptErr := os.ReadFile(p.file(stage.File))
		if keptErr != nil {
			return err
		}
		now = stage.Stage(kept)
		return nil
	})
	if err != nil {
		return err
	}
	watch := func(ctx context.Context, outdate func()) {
		only := url.Values{"fieldSelector": {"metadata.name=" + p.node}}
		kubernetes.Follow(ctx, p.client, "/api/v1/nodes", only, func(found map[string]nodeObject, _ error) {
			for _, node := range found {
				if stage.Stage(node.Metadata.Labels[stage.Label]) != now {
					outdate()
				}
			}
		})
	}
	return untilOutdated(ctx, watch, func(ctx context.Context) error { return p.work(ctx, now, settings, companion) })
}

func (p *pod) work(ctx context.Context, now stage.Stage, settings Settings, companion agent.Companion) error {
	hasBegun := slices.Contains([]stage.Stage{stage.OldSouthbound, stage.NewSouthbound, stage.Done}, now)
	if err := (OpenVSwitch{RunDir: p.Chart.OVSRunDir}).setCue(ctx, hasBegun); err != nil {
		return err
	}
	if err := p.showStage(string(now)); err != nil {
		return err
	}
	if !hasBegun {
		p.Log.Info("waiting for `kiln migrate kube-ovn` to come to this Node", "stage", now)
		return p.standBy(ctx)
	}
	if !awaitEnd(ctx, p.Log.Info, "ovn-controller") {
		return nil
	}
	companion.IsOnlyChassis = now != stage.Done
	switch now {
	case stage.OldSouthbound:
		settings["role"] = "node"
		err := p.retry(ctx, "Kube-OVN's Southbound", func() error {
			settings["sb"] = p.record.Load().Data.OldSouthbound
			if settings["sb"] == "" {
				return errors.New("`kiln migrate kube-ovn` has not recorded it")
			}
			return nil
		})
		if err != nil {
			return err
		}
		return p.run(ctx, settings, companion)
	case stage.Done:
		if err := p.retirePlugin(); err != nil {
			return err
		}
	}
	return p.runChassis(ctx, settings, companion)
}

// standBy passes the Pod's probes.
func (p *pod) standBy(ctx context.Context) error {
	listener, err := net.Listen("tcp", p.Chart.HTTPAddr)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), ReadHeaderTimeout: 5 * time.Second}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	err = server.Serve(listener)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// retirePlugin makes way for the link to kiln, which serves the attachments that name Kube-OVN's plugin.
func (p *pod) retirePlugin() error {
	path := filepath.Join(p.Chart.CNIBinDir, cni.Alias)
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	p.Log.Info("removing a plugin whose daemon has gone", "vendor", objects.KubeOVNVendor, "path", path)
	return os.Remove(path)
}

// awaitEnd returns false if ctx ends before the host's processes of some programs have.
func awaitEnd(ctx context.Context, say func(string, ...any), programs ...string) bool {
	for found := findProcess(programs); found != ""; found = findProcess(programs) {
		say("waiting for a process of Kube-OVN's to end", "process", found)
		for isAlive(found, programs) {
			if !wait.Pause(ctx, handoverPoll) {
				return false
			}
		}
	}
	return true
}

func findProcess(programs []string) (dir string) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		if isAlive(dir, programs) {
			return dir
		}
	}
	return ""
}

func isAlive(dir string, programs []string) bool {
	text, _ := os.ReadFile(filepath.Join(dir, "stat"))
	return slices.ContainsFunc(programs, func(program string) bool {
		_, state, isNamed := strings.Cut(string(text), " ("+program+") ")
		return isNamed && !strings.HasPrefix(state, "Z")
	})
}

// cue exists while the node Pod wants kiln's daemons to run. Their own Pod has no access to the API server.
func (o OpenVSwitch) cue() string { return filepath.Join(o.RunDir, "kiln-takes-over") }

// lockRun is held while they do.
func (o OpenVSwitch) lockRun(ctx context.Context) (*os.File, error) {
	return OpenVSwitch{DataDir: o.RunDir}.lock(ctx)
}

// setCue returns, if it takes the cue away, once they have stopped.
func (o OpenVSwitch) setCue(ctx context.Context, isSet bool) error {
	if isSet {
		return os.WriteFile(o.cue(), nil, 0o644)
	}
	err := os.RemoveAll(o.cue())
	if err != nil {
		return err
	}
	lock, err := o.lockRun(ctx)
	if lock == nil {
		return cmp.Or(err, ctx.Err())
	}
	return lock.Close()
}

func (o OpenVSwitch) awaitCue(ctx context.Context, isSet bool) bool {
	for {
		_, err := os.Stat(o.cue())
		if isSet == (err == nil) {
			return true
		}
		if !wait.Pause(ctx, 5*handoverPoll) {
			return false
		}
	}
}

// followCue runs the daemons whenever there is the cue and the Pod ovs-ovn has stopped its own.
func (o OpenVSwitch) followCue(ctx context.Context) error {
	watch := func(ctx context.Context, outdate func()) {
		if o.awaitCue(ctx, false) {
			outdate()
		}
	}
	for o.awaitCue(ctx, true) {
		err := untilOutdated(ctx, watch, o.succeed)
		if !errors.Is(err, ErrRestart) {
			return err
		}
	}
	return nil
}

func (o OpenVSwitch) succeed(ctx context.Context) error {
	lock, err := o.lockRun(ctx)
	if lock == nil {
		return err
	}
	defer lock.Close()
	if !awaitEnd(ctx, o.Log.Info, "ovs-vswitchd") {
		return nil
	}
	// ovn-central has processes of the database's name too.
	for o.answers() {
		if !wait.Pause(ctx, handoverPoll) {
			return nil
		}
	}
	return o.runDaemons(ctx)
}
