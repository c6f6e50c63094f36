package admission

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb/trust"
)

// TermsFile, in data-dir, lets a host refuse removed ones and find the central ones before it reaches any.
const TermsFile = "trust.json"

const termsFormat = 1

var termsTables = []string{admissionTable, authorityTable, centralTable, removalTable}

// Terms is what every host follows.
type Terms struct {
	Format      int           `json:"format"`
	Lifetime    int64         `json:"lifetimeMs"`
	Authorities []authority   `json:"authorities"`
	Removed     trust.Removed `json:"removed"`
	// Remotes are the Southbound listeners of the central hosts.
	Remotes []string `json:"remotes"`
}

type authority struct {
	Fingerprint trust.Fingerprint `json:"fingerprint"`
	Certificate string            `json:"certificate"`
	State       State             `json:"state"`
	Sealed      map[string]string `json:"sealed"`
}

func authorityOf(row kilndb.Authority) authority {
	return authority{
		Fingerprint: trust.Fingerprint(row.Fingerprint()), Certificate: row.Certificate(), State: State(row.State()),
		Sealed: row.Sealed().Clone(),
	}
}

func (b book) terms() Terms {
	t := Terms{Format: termsFormat, Lifetime: b.admission().Lifetime(), Removed: trust.Removed{}, Remotes: b.remotes()}
	for row := range authorities.All(b.data) {
		t.Authorities = append(t.Authorities, authorityOf(row))
	}
	for row := range removals.All(b.data) {
		t.Removed[row.Name()] = trust.Fingerprint(row.Successor())
	}
	return t
}

func (t Terms) lifetime() time.Duration { return time.Duration(t.Lifetime) * time.Millisecond }

func (t Terms) signer() (authority, bool) {
	at := slices.IndexFunc(t.Authorities, func(a authority) bool { return a.State == Signing })
	if at < 0 {
		return authority{}, false
	}
	return t.Authorities[at], true
}

func (t Terms) stateOf(fingerprint trust.Fingerprint) State {
	for _, a := range t.Authorities {
		if a.Fingerprint == fingerprint {
			return a.State
		}
	}
	return ""
}

// issuerState is that of the authority which has signed a certificate, whatever the time.
func (t Terms) issuerState(cert *x509.Certificate) State {
	for _, a := range t.Authorities {
		for _, root := range trust.Certificates([]byte(a.Certificate)) {
			if cert.CheckSignatureFrom(root) == nil {
				return a.State
			}
		}
	}
	return ""
}

// bundle returns what a host must trust. It keeps those that the cluster does not know.
func (t Terms) bundle(present []*x509.Certificate) []*x509.Certificate {
	wanted := slices.DeleteFunc(slices.Clone(present), func(cert *x509.Certificate) bool {
		return t.stateOf(trust.FingerprintOf(cert)) == Retired
	})
	for _, a := range t.Authorities {
		has := slices.ContainsFunc(wanted, func(cert *x509.Certificate) bool { return trust.FingerprintOf(cert) == a.Fingerprint })
		if a.State != Retired && !has {
			wanted = append(wanted, trust.Certificates([]byte(a.Certificate))...)
		}
	}
	return wanted
}

// isDue reports whether a certificate of an authority in some state is to be replaced.
func isDue(cert *x509.Certificate, issuer State, lifetime time.Duration) bool {
	isAging := time.Until(cert.NotAfter) < lifetime/2 || time.Now().Before(cert.NotBefore)
	return issuer == Retiring || issuer == Signing && isAging
}

// ReadTerms returns those that a host has last seen, or none.
func ReadTerms(dataDir string) (t Terms, err error) {
	path := filepath.Join(dataDir, TermsFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return t, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &t)
	}
	if err == nil && t.Format != termsFormat {
		err = fmt.Errorf("it has the format %d, and this kiln knows %d", t.Format, termsFormat)
	}
	if err != nil {
		return Terms{}, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func (t Terms) text() string {
	text, _ := json.Marshal(t, json.Deterministic(true))
	return string(text)
}

func (t Terms) save(dataDir string) error {
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return err
	}
	return trust.Replace(filepath.Join(dataDir, TermsFile), []byte(t.text()), 0o600)
}

// Redirect tells a host that has been away where the central hosts are now. Its kiln must be stopped.
func Redirect(dataDir string, remotes []string) error {
	t, _ := ReadTerms(dataDir) // what cannot be read comes from the cluster again
	t.Format = termsFormat
	t.Remotes = remotes
	return t.save(dataDir)
}
