package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kiln/config"
	"kiln/config/textfile"
	"kiln/ovsdb/trust"
)

const (
	recordFile   = "setup.json"
	recordFormat = 1
)

// A stage is how far a command has come.
type stage string

const (
	// preparing has no configuration yet, so nothing has run.
	preparing stage = "preparing"
	starting  stage = "starting"
	finished  stage = "finished"
	// leaving is drained, and the cluster may have let the host go.
	leaving stage = "leaving"
	// undoing means that the cluster has let the host go.
	undoing stage = "undoing"
)

// A record is what it takes to finish a command, or to undo it.
type record struct {
	Format   int           `json:"format"`
	Stage    stage         `json:"stage"`
	Settings config.Values `json:"settings"`
	// Written is the configuration as the command wrote it.
	Written string `json:"written"`
	// Before is missing on a host that was set up by hand.
	Before *before `json:"before,omitempty"`
	// Founding is that of `kiln init`, and Joining that of `kiln join`.
	Founding *founding `json:"founding,omitempty"`
	Joining  *joining  `json:"joining,omitempty"`
}

// before has what the command replaces. Nil means that there was none.
type before struct {
	Config       *string `json:"config,omitempty"`
	SystemIDFile *string `json:"systemIDFile,omitempty"`
	SystemID     string  `json:"systemID"`
}

type founding struct {
	Lifetime int64 `json:"lifetimeMs"`
	Encrypts bool  `json:"encrypts"`
}

type joining struct {
	Authority trust.Fingerprint `json:"authority"`
	Remotes   []string          `json:"remotes"`
	Encrypts  bool              `json:"encrypts"`
}

// readRecord returns nil if there is none.
func (h *Host) readRecord() (*record, error) {
	text, err := os.ReadFile(h.path(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var r record
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	if err == nil && r.Format != recordFormat {
		err = fmt.Errorf("it has the format %d, and this kiln knows %d", r.Format, recordFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; without that file, the host counts as set up by hand", h.path(recordFile), err)
	}
	// The command may have been killed between its two writes, and the host have booted since.
	if now := contentOf(h.configFile); r.Stage == preparing && now != nil && *now == r.Written {
		r.Stage = starting
	}
	return &r, nil
}

func (h *Host) note(r *record, s stage) error {
	r.Format = recordFormat
	r.Stage = s
	text, err := json.Marshal(r, json.Deterministic(true), jsontext.Multiline(true))
	if err != nil {
		return err
	}
	return trust.Replace(h.path(recordFile), text, 0o600)
}

func contentOf(path string) *string {
	text, err := textfile.Read(path)
	if err != nil {
		return nil
	}
	return new(string(text))
}

// putBack makes a file what contentOf has returned.
func putBack(path string, content *string) error {
	if content == nil {
		return os.RemoveAll(path)
	}
	return trust.Replace(path, []byte(*content), 0o644)
}
