package inpod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"kiln/agent"
	"kiln/agent/health"
	"kiln/agent/objects/kubernetes"
	"kiln/agent/wait"
	"kiln/config"
)

const (
	// podDir, in data-dir, has the certificate and the last record.
	podDir = "pod"
	// retryPause is also that between the rounds of a chore.
	retryPause = time.Second
)

var southboundPort, raftPort = portFrom("SOUTHBOUND_PORT", 6642), portFrom("RAFT_PORT", 6643)

// portFrom leaves the check of a variable to the chart's schema.
func portFrom(variable string, usual uint16) uint16 {
	port, _ := strconv.ParseUint(os.Getenv(variable), 10, 16)
	return cmp.Or(uint16(port), usual)
}

// ErrRestart means that the process must start anew, as its databases are to be replaced.
var ErrRestart = errors.New("a restart is needed")

// Settings are those of `kiln run`, by their names.
type Settings map[string]string

// Process is what a Pod has of the program that runs it.
type Process struct {
	Log   *slog.Logger
	Level *slog.LevelVar
	// Load returns the chart's settings, with those that the Pod has worked out in the place of defaults.
	Load func(Settings) (*config.Config, error)
	// Chart has the chart's settings alone.
	Chart *config.Config
}

// A pod is what the kinds of Pod have in common.
type pod struct {
	Process
	node, namespace string
	address         netip.Addr
	dataDir, runDir string
	client          *kubernetes.Client

	// record is the last that could be read.
	record atomic.Pointer[record]

	mu     sync.Mutex
	faults map[string]string
}

func newPod(process Process) (*pod, error) {
	p := &pod{
		Process: process, node: os.Getenv("NODE_NAME"), namespace: os.Getenv("POD_NAMESPACE"), faults: map[string]string{},
		dataDir: process.Chart.DataDir, runDir: process.Chart.RunDir,
	}
	var err error
	p.address, err = netip.ParseAddr(os.Getenv("HOST_IP"))
	if err != nil || p.node == "" || p.namespace == "" {
		return nil, errors.New("this command is for the Pods of kiln's chart, which have NODE_NAME, POD_NAMESPACE and HOST_IP")
	}
	return p, nil
}

// start returns once the Pod has a record. The workers follow that and the API servers, until ctx ends.
func start(ctx context.Context, process Process, workers *sync.WaitGroup) (*pod, error) {
	p, err := newPod(process)
	if err != nil {
		return nil, err
	}
	kept, isKept := p.keptRecord()
	if err := p.writeKubeconfig(kept); err != nil {
		return nil, err
	}
	p.client, err = kubernetes.Dial(p.kubeconfig())
	if err != nil {
		return nil, err
	}
	workers.Go(func() { p.client.Run(ctx, p.Log) })
	err = p.retry(ctx, "the ConfigMap "+recordName, func() error {
		err := p.readRecord(ctx)
		if err != nil && isKept {
			p.Log.Warn("starting with the last record, as the ConfigMap cannot be read", "cause", err)
			p.record.Store(&kept)
			return nil
		}
		return p.explainOutage(err)
	})
	workers.Go(func() { p.followRecord(ctx) })
	return p, err
}

// retry is for what must succeed before the roles start. The log says what the Pod waits for.
func (p *pod) retry(ctx context.Context, subject string, attempt func() error) error {
	for {
		err := attempt()
		p.report(subject, err)
		if err == nil {
			return nil
		}
		if !wait.Pause(ctx, retryPause) {
			return ctx.Err()
		}
	}
}

// repeat does a chore until ctx ends. Its last error is a fault.
func (p *pod) repeat(ctx context.Context, subject string, chore func() error) {
	for more := true; more; more = wait.Pause(ctx, retryPause) {
		err := chore()
		if ctx.Err() == nil {
			p.report(subject, err)
		}
	}
}

func (p *pod) report(subject string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		delete(p.faults, subject)
		return
	}
	if p.faults[subject] != err.Error() {
		p.Log.Warn("a problem", "subject", subject, "cause", err)
	}
	p.faults[subject] = err.Error()
}

func (p *pod) problems() (problems []health.Problem) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, subject := range slices.Sorted(maps.Keys(p.faults)) {
		problems = append(problems, health.Problem{Subject: subject, Message: p.faults[subject], Severity: health.Fault})
	}
	return problems
}

// run starts the roles.
func (p *pod) run(ctx context.Context, settings Settings, companion agent.Companion) error {
	if _, isChosen := settings["kubeconfig"]; !isChosen {
		settings["kubeconfig"] = p.kubeconfig()
	}
	load := func() (*config.Config, error) {
		cfg, err := p.Load(settings)
		if err != nil {
			return nil, fmt.Errorf("the chart's values: %w", err)
		}
		// A network that was only found is no fault where the Subnet differs.
		cfg.Given = slices.DeleteFunc(cfg.Given, func(key string) bool { return isFound[key] && !p.isGiven(key) })
		return cfg, nil
	}
	cfg, err := load()
	if err != nil {
		return err
	}
	p.Level.Set(cfg.LogLevel)
	companion.Problems = p.problems
	return agent.Run(ctx, cfg, agent.Process{Log: p.Log, Level: p.Level, Load: load, Companion: companion})
}

func (p *pod) isGiven(key string) bool { return slices.Contains(p.Chart.Given, key) }

func (p *pod) path(kind, name string) string {
	return "/api/v1/namespaces/" + p.namespace + "/" + kind + "/" + name
}

func (p *pod) file(name string) string { return filepath.Join(p.dataDir, podDir, name) }

// withPod is the frame of each kind of Pod.
func withPod(ctx context.Context, process Process, run func(context.Context, *pod) error) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	running, stop := context.WithCancel(ctx)
	defer stop()
	p, err := start(running, process, &workers)
	if err == nil {
		err = run(running, p)
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, ErrRestart)) {
		return nil
	}
	return err
}
