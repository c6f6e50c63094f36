package trust

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"kiln/config/textfile"
)

// AuthorityName is that of the authority's own files.
const AuthorityName = "ca"

// FilesOf returns where a directory of an authority has a host's files.
func FilesOf(dir, name string) Files {
	return Files{filepath.Join(dir, name+".crt"), filepath.Join(dir, name+".key"), filepath.Join(dir, AuthorityName+".crt")}
}

// NewAuthority makes a certificate authority in dir, which must not have one.
func NewAuthority(dir string, lifetime time.Duration) error {
	files := FilesOf(dir, AuthorityName)
	if _, err := os.Stat(files.Key); err == nil {
		return fmt.Errorf("%s exists, and replacing it would void every certificate", files.Key)
	}
	root, err := NewRoot(lifetime)
	if err != nil {
		return err
	}
	return root.Save(files)
}

// Issue makes, or renews, a host's key and certificate in the authority's dir.
func Issue(dir, name string, central bool, lifetime time.Duration) error {
	if name == AuthorityName {
		return fmt.Errorf("%q cannot name a host", name)
	}
	authority, err := LoadSigner(FilesOf(dir, AuthorityName))
	if err != nil {
		return fmt.Errorf("there is no authority to sign with: %w", err)
	}
	host, err := authority.NewHost(name, central, lifetime)
	if err != nil {
		return err
	}
	return host.Save(FilesOf(dir, name))
}

// LoadSigner reads a certificate and its key.
func LoadSigner(files Files) (Signer, error) {
	cert, certErr := textfile.Read(files.Cert)
	key, keyErr := textfile.Read(files.Key)
	err := errors.Join(certErr, keyErr)
	if err != nil {
		return Signer{}, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return Signer{}, err
	}
	return signerOf(pair)
}

// Save writes the key and the certificate.
func (s Signer) Save(files Files) error {
	key, err := s.KeyPEM()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(files.Key), 0o700); err != nil {
		return err
	}
	if err := Replace(files.Key, key, 0o600); err != nil {
		return err
	}
	return Replace(files.Cert, PEM(s.Certificate), 0o644)
}

// RemoveUnfinished removes what a Replace that was killed has left, which may be a key.
func RemoveUnfinished(path string) {
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		number, isBeside := strings.CutPrefix(entry.Name(), "."+filepath.Base(path))
		if _, err := strconv.ParseUint(number, 10, 64); isBeside && err == nil {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}

// Replace writes a file in one step that outlasts a crash. One that exists keeps its mode.
func Replace(path string, content []byte, mode os.FileMode) error {
	return renameio.WriteFile(path, content, mode, renameio.WithTempDir(filepath.Dir(path)))
}
