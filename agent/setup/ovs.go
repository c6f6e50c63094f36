package setup

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"kiln/config"
	"kiln/ovsdb/trust"
	"kiln/ovsdb/vswitch"
)

const systemIDKey = "system-id"

// systemIDFile is what Open vSwitch's start script takes the system-id from.
func systemIDFile() string {
	return filepath.Join(cmp.Or(os.Getenv("OVS_SYSCONFDIR"), "/etc"), "openvswitch", "system-id.conf")
}

func withOVS(ctx context.Context, cfg *config.Config, work func(*vswitch.DB) error) error {
	db := vswitch.New(cfg.OVSRunDir)
	running, stop := context.WithCancel(ctx)
	var session sync.WaitGroup
	defer session.Wait()
	defer stop()
	session.Go(func() { db.Run(running) })
	if err := db.AwaitFirstAttempt(ctx); err != nil {
		return err
	}
	return work(db)
}

func readOVS(ctx context.Context, cfg *config.Config) (h vswitch.Host, err error) {
	err = withOVS(ctx, cfg, func(db *vswitch.DB) error { h = db.Host(); return nil })
	return h, err
}

// nameChassis gives the chassis the name in its certificate, also for the next boot.
func nameChassis(ctx context.Context, cfg *config.Config) error {
	if !cfg.Has(config.RoleNode) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(systemIDFile()), 0o755); err != nil {
		return err
	}
	if err := trust.Replace(systemIDFile(), []byte(cfg.Name+"\n"), 0o644); err != nil {
		return err
	}
	return withOVS(ctx, cfg, func(db *vswitch.DB) error {
		return db.Apply(ctx, vswitch.SetHostIDs(vswitch.Keys{Set: map[string]string{systemIDKey: cfg.Name}}))
	})
}

func unnameChassis(ctx context.Context, cfg *config.Config, b *before) error {
	if !cfg.Has(config.RoleNode) || b == nil {
		return nil
	}
	keys := vswitch.Keys{Set: map[string]string{systemIDKey: b.SystemID}}
	if b.SystemID == "" {
		keys = vswitch.Keys{Remove: []string{systemIDKey}}
	}
	return errors.Join(putBack(systemIDFile(), b.SystemIDFile),
		withOVS(ctx, cfg, func(db *vswitch.DB) error { return db.Apply(ctx, vswitch.SetHostIDs(keys)) }))
}
