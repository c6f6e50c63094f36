package encryption

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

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
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	err = errors.Join(err, file.Sync(), file.Close())
	if err != nil {
		return err
	}
	err = os.Rename(file.Name(), path)
	if err != nil {
		return err
	}
	directory, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}
