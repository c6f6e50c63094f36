// Package setup is `kiln init`, `join` and `leave`: it checks a host, writes its files, and starts or stops the unit.
//
// A record beside the configuration is written before anything else changes, so that a command which was killed can be
// taken up again. Until the configuration is in place, a later command undoes what it finds, and begins anew. After
// that the host may have been used, so a later command only goes forward.
package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"kiln/agent"
	"kiln/agent/local"
	"kiln/config"
	"kiln/ovsdb/trust"
)

// The ports of a central host, unless its settings give others.
const (
	southboundPort = 6642
	raftPort       = 6643
)

// A Host is the one on which the command runs.
type Host struct {
	// Flags has some of those of `kiln run`.
	Flags *pflag.FlagSet
	// Address is the one at which other hosts reach this one, if the operator has said.
	Address netip.Addr
	// Ignored are the checks whose failure is only shown.
	Ignored []Check
	// Timeout is for the host to get ready.
	Timeout  time.Duration
	Progress io.Writer

	// configFile need not exist. given are the settings of that file, of the environment and of the flags.
	configFile string
	given      config.Values
}

func (h *Host) read() (err error) {
	h.configFile, h.given, err = config.ReadValues(h.Flags)
	if err == nil {
		h.configFile, err = filepath.Abs(h.configFile)
	}
	return err
}

func (h *Host) say(format string, args ...any) { fmt.Fprintf(h.Progress, format+"\n", args...) }

func (h *Host) path(name ...string) string {
	return filepath.Join(filepath.Dir(h.configFile), filepath.Join(name...))
}

// files have other names than those of `kiln pki`, which shares their directory.
func (h *Host) files() trust.Files {
	return trust.Files{Cert: h.path("pki", "host.crt"), Key: h.path("pki", "host.key"), CA: h.path("pki", "cluster.crt")}
}

// authorityFiles has a key only until the cluster has sealed it.
func (h *Host) authorityFiles() trust.Files {
	return trust.Files{Cert: h.files().CA, Key: h.path("pki", "cluster.key")}
}

// lock keeps other commands out until the process ends, or unlock is called.
func (h *Host) lock() (unlock func(), err error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("this changes the host: run it as root")
	}
	if err := h.read(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(h.path(), 0o755); err != nil {
		return nil, err
	}
	dir, err := os.Open(h.path())
	if err != nil {
		return nil, err
	}
	if syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		dir.Close()
		return nil, errors.New("another `kiln init`, `join` or `leave` runs on this host: wait for it to end")
	}
	files := h.files()
	written := []string{h.configFile, h.path(recordFile), files.Cert, files.Key, files.CA, h.authorityFiles().Key, systemIDFile()}
	for _, path := range written {
		trust.RemoveUnfinished(path)
	}
	return func() { dir.Close() }, nil
}

func check(values config.Values) (*config.Config, error) { return values.Check(agent.Addresses{}) }

func processOf(cfg *config.Config) local.Process { return local.Process{RunDir: cfg.RunDir} }

// isMember tells a member of the cluster's Raft group from a zone, whose databases are its own.
func isMember(cfg *config.Config) bool { return cfg.Has(config.RoleDB) && !cfg.Zone }

// lasting is for the steps that take back what an interrupted command has done.
func lasting(ctx context.Context) (context.Context, context.CancelFunc) {
	const patience = 2 * time.Minute
	return context.WithTimeout(context.WithoutCancel(ctx), patience)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
