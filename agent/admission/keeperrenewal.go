package admission

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
	"kiln/ovsdb/trust"
)

func (k *Keeper) install(cert *x509.Certificate) error {
	if trust.FingerprintOf(cert) != trust.FingerprintOf(k.identity.Own().Certificate) {
		return errors.New("the key has been replaced meanwhile")
	}
	if err := k.write(k.identity.Files().Cert, trust.PEM(cert)); err != nil {
		return err
	}
	k.log.Info("renewed the certificate", "ends", stamp(cert.NotAfter))
	return nil
}

// renewAlone lets central hosts find each other again, after all their certificates have ended.
func (k *Keeper) renewAlone(terms Terms) error {
	own := k.identity.Own().Certificate
	signing, isManaged := terms.signer()
	if k.office == nil || !isManaged || !isDue(own, terms.issuerState(own), terms.lifetime()) {
		return nil
	}
	signer, err := k.office.vault.open(signing)
	if err != nil {
		return nil // examine says how to get back
	}
	cert, err := renewal(signer, own, terms.lifetime())
	if err != nil {
		return err
	}
	return k.install(cert)
}

// report tells the cluster when the files or the authorities have changed, and when the certificate is due.
func (k *Keeper) report(ctx context.Context, terms Terms, isCurrent bool) {
	own := k.identity.Own().Certificate
	trusts := fingerprintsOf(k.identity.Authorities())
	signing, isManaged := terms.signer()
	issuer := terms.issuerState(own)
	state := fmt.Sprint(own.SerialNumber, trusts, signing.Fingerprint, issuer, isCurrent)
	// A server that has never had the database Kiln is not kiln's.
	isCutOff := (isManaged || k.wasCurrent) && time.Since(k.lastCurrent) > outagePatience
	switch {
	case !isCutOff && (!isCurrent || !isManaged):
		if isCurrent {
			k.failure = nil
		}
		return
	case state != k.reported:
	case time.Now().Before(k.nextReport):
		return
	case !isCutOff && k.failure == nil && !isDue(own, issuer, terms.lifetime()):
		return
	}
	err := k.exchange(ctx, trusts, isCutOff)
	if k.failure == nil {
		k.failingSince = time.Now()
	}
	k.failure = err
	k.reported = state
	k.nextReport = time.Now().Add(askPause)
	if !isCutOff && time.Since(k.failingSince) < askPause {
		k.nextReport = time.Now().Add(keeperPoll)
	}
}

func (k *Keeper) exchange(ctx context.Context, trusts []string, isCutOff bool) error {
	ctx, cancel := context.WithTimeout(ctx, visitPatience)
	defer cancel()
	r := request{Verb: verbReport}
	for _, fingerprint := range trusts {
		r.Trusts = append(r.Trusts, trust.Fingerprint(fingerprint))
	}
	var answer reply
	var err error
	if k.office == nil || isCutOff {
		remotes := slices.DeleteFunc(slices.Concat(k.seeds, k.terms.Load().Remotes), func(remote string) bool {
			return k.office != nil && remote == k.office.Remote
		})
		answer, err = AsHost(k.identity, remotes).ask(ctx, r)
	} else if err = k.renewAlone(*k.terms.Load()); err == nil {
		var self trust.Peer
		self, err = k.identity.Self()
		if err == nil {
			answer.Grant, err = k.office.report(ctx, self, r.Trusts)
		}
	}
	for _, cert := range trust.Certificates([]byte(answer.Grant.Certificate)) {
		return k.install(cert)
	}
	return err
}

func (k *Keeper) wayBack() string {
	own := k.identity.Own().Certificate
	return wayBack(trust.NameIn(own), k.office != nil || trust.IsMarked(own))
}

func wayBack(name string, isCentral bool) string {
	flag := ""
	if isCentral {
		flag = " --central"
	}
	return fmt.Sprintf("run `kiln token create%s --for %s` on a central host, and then `kiln join%[1]s TOKEN` on %[2]s", flag, name)
}

// LapseOf says why a host's certificate is no longer good, if it is not, and how the host gets back.
func LapseOf(data *ovsdb.Snapshot, holder kilndb.Holder) string {
	switch back := wayBack(holder.Name(), holder.Central()); {
	case !holder.Renews():
	case book{data}.stateOf(trust.Fingerprint(holder.Authority())) == Retired:
		return "it has missed a change of authority: " + back
	case time.Now().After(timeOf(holder.Expires())) && !holder.Central():
		return "its certificate has ended: " + back
	}
	return ""
}

// examine returns what cuts the host off, or soon will.
func (k *Keeper) examine(terms Terms) error {
	const grace = 30 * time.Second
	own := k.identity.Own().Certificate
	issuer := terms.issuerState(own)
	_, isUnknown := errors.AsType[x509.UnknownAuthorityError](k.failure)
	switch {
	case saysRemoved(k.failure) || terms.Removed.Check(trust.NameIn(own), trust.FingerprintOf(own)) != nil:
		return errors.New("this host has been removed from the cluster: run `kiln leave` here, after which it can join anew")
	case issuer == "" || issuer == Outside:
		return nil
	case time.Now().After(own.NotAfter):
		return fmt.Errorf("it ended at %s, unless this host's clock is wrong: %s", stamp(own.NotAfter), k.wayBack())
	case issuer == Retired:
		return errors.New("the cluster has gone on to another authority: " + k.wayBack())
	case isUnknown && !WasAnswered(k.failure):
		return errors.New("a central host has another authority. If `kiln pki status` there shows this host's as retired, " + k.wayBack())
	case k.failure != nil && isDue(own, issuer, terms.lifetime()) && time.Since(k.failingSince) > min(grace, terms.lifetime()/8):
		return fmt.Errorf("it ends at %s, and cannot be renewed: %w", stamp(own.NotAfter), k.failure)
	}
	return nil
}
