package encryption

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/google/renameio/v2"

	"kiln/datapath/wireguard"
)

// File is in the data directory. It has the private key, and is there only while the host encrypts.
const File = "encryption.json"

// A record is what outlasts a reboot. With it, a host closes its tunnels before it has any flows or a Southbound.
type record struct {
	IsEnabled bool            `json:"enabled"`
	Stage     wireguard.Stage `json:"stage"`
	Key       wireguard.Key   `json:"privateKey"`
	// NextKey is announced, and replaces Key once the others can know it.
	NextKey       wireguard.Key `json:"nextPrivateKey,omitzero"`
	KeyGeneration int           `json:"keyGeneration"`
}

func readRecord(dir string) (r record, _ error) {
	text, err := os.ReadFile(filepath.Join(dir, File))
	if err != nil {
		return r, err
	}
	err = json.Unmarshal(text, &r)
	return r, err
}

func (r record) write(dir string) error {
	path := filepath.Join(dir, File)
	if r.Stage == wireguard.Off {
		return os.RemoveAll(path)
	}
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	err = renameio.WriteFile(path, text, 0o600, renameio.WithTempDir(dir))
	if err != nil {
		return err
	}
	directory, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}
