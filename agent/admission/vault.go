package admission

import (
	"crypto/ecdh"
	"crypto/hpke"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"sync"

	"kiln/ovsdb/trust"
)

// The suite of RFC 9180 is part of the stored format.
var (
	kem     = hpke.DHKEM(ecdh.X25519())
	kdf     = hpke.HKDFSHA256()
	aead    = hpke.AES256GCM()
	purpose = []byte("kiln authority 1")
)

var errSealed = errors.New("this host does not have the authority's key")

// A vault opens the authorities' keys that are sealed for this host.
type vault struct {
	identity *trust.Identity

	mu sync.Mutex
	// opened outlasts a change of the host's own key, so that they can be sealed for the new one.
	opened map[trust.Fingerprint]trust.Signer
}

func newVault(identity *trust.Identity) *vault {
	return &vault{identity: identity, opened: map[trust.Fingerprint]trust.Signer{}}
}

func (v *vault) key() (hpke.PrivateKey, error) {
	secret, err := x509.MarshalPKCS8PrivateKey(v.identity.Own().Key)
	if err != nil {
		return nil, err
	}
	return kem.DeriveKeyPair(secret)
}

// keeper returns the public key to seal for.
func (v *vault) keeper() (string, error) {
	key, err := v.key()
	if err != nil {
		return "", err
	}
	return keeperOf(key), nil
}

func keeperOf(key hpke.PrivateKey) string {
	return base64.StdEncoding.EncodeToString(key.PublicKey().Bytes())
}

func (v *vault) open(a authority) (trust.Signer, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if signer, isOpen := v.opened[a.Fingerprint]; isOpen {
		return signer, nil
	}
	key, err := v.key()
	if err != nil {
		return trust.Signer{}, err
	}
	signer, err := unseal(a, key)
	if err == nil {
		v.opened[a.Fingerprint] = signer
	}
	return signer, err
}

func unseal(a authority, key hpke.PrivateKey) (trust.Signer, error) {
	text, isForKey := a.Sealed[keeperOf(key)]
	if !isForKey {
		return trust.Signer{}, errSealed
	}
	sealed, err := base64.StdEncoding.DecodeString(text)
	var secret []byte
	if err == nil {
		secret, err = hpke.Open(key, kdf, aead, purpose, sealed)
	}
	if err != nil {
		return trust.Signer{}, fmt.Errorf("the authority's sealed key is damaged: %w", err)
	}
	return trust.ParseSigner([]byte(a.Certificate), secret)
}

// sealFor returns a key for just these keepers. It takes what it can from before.
func sealFor(keepers []string, signer trust.Signer, before map[string]string) (map[string]string, error) {
	sealed := map[string]string{}
	for _, keeper := range keepers {
		text, has := before[keeper]
		if !has {
			var err error
			text, err = seal(signer, keeper)
			if err != nil {
				return nil, fmt.Errorf("seal the authority's key for %.12s: %w", keeper, err)
			}
		}
		sealed[keeper] = text
	}
	return sealed, nil
}

func seal(signer trust.Signer, keeper string) (string, error) {
	raw, err := base64.StdEncoding.DecodeString(keeper)
	if err != nil {
		return "", err
	}
	public, err := kem.NewPublicKey(raw)
	if err != nil {
		return "", err
	}
	secret, err := signer.KeyPEM()
	if err != nil {
		return "", err
	}
	sealed, err := hpke.Seal(public, kdf, aead, purpose, secret)
	return base64.StdEncoding.EncodeToString(sealed), err
}
