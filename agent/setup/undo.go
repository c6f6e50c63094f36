package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"kiln/agent/admission"
	"kiln/agent/node"
	"kiln/agent/uninstall"
	"kiln/config"
	"kiln/datapath/host"
	"kiln/datapath/wireguard"
	"kiln/raft"
)

// undo can be repeated until it has succeeded. It calls tell once kiln has stopped, and needs no success of that.
func (h *Host) undo(ctx context.Context, r *record, tell func() error) error {
	cfg, err := check(r.Settings)
	if err != nil {
		return err
	}
	// What was there before a command that never started kiln is not that command's to remove.
	if r.Stage != preparing {
		if err := h.note(r, undoing); err != nil {
			return err
		}
		h.say("stopping kiln")
		if err := disableUnit(ctx); err != nil {
			return err
		}
		if _, err := statusOf(ctx, cfg); err == nil {
			return fmt.Errorf("a kiln that is not %s runs here: stop it, and run `kiln leave` again", unit)
		}
	}
	_ = tell()
	if r.Stage != preparing {
		err = h.clean(ctx, cfg)
	} else if r.Founding != nil {
		err = removeData(cfg, raft.Files)
	}
	if err == nil {
		err = errors.Join(unnameChassis(ctx, cfg, r.Before), h.restoreFiles(r))
	}
	if err != nil {
		return fmt.Errorf("%w\nthe host is not yet as it was: mend that, and run `kiln leave`", err)
	}
	return os.Remove(h.path(recordFile))
}

// removeData goes by names, as the operator may keep other files in data-dir.
func removeData(cfg *config.Config, names []string) error {
	for _, name := range names {
		if err := os.RemoveAll(filepath.Join(cfg.DataDir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (h *Host) clean(ctx context.Context, cfg *config.Config) error {
	if cfg.Has(config.RoleNode) {
		undone, err := uninstall.Host(ctx, cfg)
		for _, what := range undone {
			h.say("removed %s", what)
		}
		if err != nil {
			return err
		}
		// It keeps the tunnels from going in clear, so it goes after them.
		_, hadDevice := host.LinkNamed(wireguard.Link)
		if err := wireguard.Remove(); err != nil {
			return err
		}
		if hadDevice {
			h.say("removed the device %s, and its rules", wireguard.Link)
		}
	}
	if err := removeData(cfg, slices.Concat(raft.Files, node.Files, []string{admission.TermsFile})); err != nil {
		return err
	}
	backups := config.BackupDir(cfg.Backup.Dir, cfg.DataDir)
	if entries, _ := os.ReadDir(backups); len(entries) > 0 {
		h.say("kept the backups in %s", backups)
	}
	return nil
}

// restoreFiles keeps a copy of a configuration that the operator has written or edited.
func (h *Host) restoreFiles(r *record) error {
	var original *string
	if r.Before != nil {
		original = r.Before.Config
	}
	now := contentOf(h.configFile)
	isOriginal := now == nil && original == nil || now != nil && original != nil && *now == *original
	switch {
	case isOriginal || r.Stage == preparing || r.Before == nil && !h.isSetUpByHand():
	case now != nil && *now != r.Written:
		if err := os.Rename(h.configFile, h.configFile+".left"); err != nil {
			return err
		}
		h.say("kept your settings as %s.left", h.configFile)
		fallthrough
	default:
		if err := putBack(h.configFile, original); err != nil {
			return err
		}
	}
	if r.Before == nil {
		if key := r.Settings.First("tls-key"); key != "" {
			h.say("kept %s and its certificate, which you have put there", key)
		}
		return nil
	}
	files := h.files()
	err := errors.Join(os.RemoveAll(files.Key), os.RemoveAll(files.Cert), os.RemoveAll(files.CA), os.RemoveAll(h.authorityFiles().Key))
	_ = os.Remove(filepath.Dir(files.Key)) // unless it holds others
	return err
}
