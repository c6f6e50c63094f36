package admission

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/trust"
)

var hostName = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$`)

// CheckName says why a host cannot join under a name.
func CheckName(name string) error {
	if !hostName.MatchString(name) {
		return fmt.Errorf("%.70q cannot name a host: expected up to 63 letters and digits, with '.', '-' or '_' between them", name)
	}
	return nil
}

// An application is a request to join. Its certificate gives the name, and proves only the key.
type application struct {
	request
	cert *x509.Certificate
	from netip.Addr
}

func (a application) name() string { return a.cert.Subject.CommonName }

func (a application) key() trust.Fingerprint { return trust.FingerprintOf(a.cert) }

// A standing is what the applicant is to the cluster.
type standing int

const (
	newcomer standing = iota
	// A repeater has used this token already, and may not have heard the answer.
	repeater
	// A returner has the key of a host, whose certificate has ended or whose authority has been retired.
	returner
	// A successor takes the place of a host, with another key.
	successor
)

func (o *Office) judge(b book, a application) (kilndb.Token, standing, error) {
	token, err := b.tokenFor(a.Token, a.Secret)
	if err == nil {
		err = CheckName(a.name())
	}
	if err != nil {
		return token, newcomer, err
	}
	name := a.name()
	holder := b.holder(name)
	isHolder := holder.Key() == string(a.key())
	isTaken := o.isTaken(b, name)
	switch {
	case b.removal(name).Keys().Has(string(a.key())):
		err = fmt.Errorf("%s %w: run `kiln leave` there, and then join it anew", name, trust.ErrRemoved)
	case a.Central && !token.Central():
		err = errors.New("the token is a worker's: make one with `kiln token create --central`")
	case token.Host() != "" && token.Host() != name:
		err = fmt.Errorf("the token is for the host %s, and this is %s: give --name", token.Host(), name)
	case isTaken && !isHolder && token.Host() == "":
		err = fmt.Errorf("the cluster has a host %s already: give this one another --name, "+
			"or replace that one with a token from `kiln token create --for %[1]s`", name)
	case o.isCentral(b, name) && !a.Central:
		err = fmt.Errorf("%s is a central host: join it with --central, and a token from `kiln token create --central`", name)
	case isHolder && holder.Token() == token.ID():
		return token, repeater, nil
	case token.Used() >= token.Uses():
		err = fmt.Errorf("the token has been used up, after %d of %d uses: %s", token.Used(), token.Uses(), anotherToken)
	case isHolder:
		return token, returner, nil
	case isTaken:
		return token, successor, nil
	}
	return token, newcomer, err
}

// isTaken also counts hosts that have never shown their certificates.
func (o *Office) isTaken(b book, name string) bool {
	for c := range sb.ChassisTable.All(o.south.View().Data) {
		if c.Name() == name || c.ExternalIDs().Get(chassis.NodeKey) == name {
			return true
		}
	}
	node := embedded.ViewOf(b.data).Node(name)
	return b.holder(name).Row != nil || o.isCentral(b, name) || node != nil && node.Annotations[objects.AnnotationChassis] != ""
}

func (o *Office) look(a application) (Offer, error) {
	b, err := o.book()
	if err != nil {
		return Offer{}, err
	}
	_, is, err := o.judge(b, a)
	if err != nil {
		return Offer{}, err
	}
	offer := o.Welcome()
	offer.IsKnown = is != newcomer
	offer.Name = o.Name
	offer.Now = time.Now()
	offer.Seen = a.from
	offer.Remotes = b.remotes()
	offer.Unmarked = slices.Clone(o.Listed)
	for name := range offer.Members {
		if !b.holder(name).Central() && !slices.Contains(offer.Unmarked, name) {
			offer.Unmarked = append(offer.Unmarked, name)
		}
	}
	slices.Sort(offer.Unmarked)
	return offer, nil
}

func (o *Office) admit(ctx context.Context, a application) (grant Grant, err error) {
	name := a.name()
	var is standing
	err = o.decide(ctx, func(b book) (ops []ovsdb.Op, err error) {
		var token kilndb.Token
		token, is, err = o.judge(b, a)
		if err != nil {
			return nil, err
		}
		signer, err := o.signer(b, Signing)
		if err != nil {
			return nil, err
		}
		cert, err := signer.Certify(name, a.Central, a.cert.PublicKey, b.lifetime())
		if err != nil {
			return nil, err
		}
		grant = Grant{Certificate: string(trust.PEM(cert)), Authorities: string(trust.PEM(b.trusted()...))}
		fields := append(holderFields(cert, trust.FingerprintOf(signer.Certificate)), holders.Token.Is(token.ID()),
			holders.Trusts.Is(fingerprintsOf(b.trusted())...), holders.Renews.Is(true))
		if is == newcomer || is == successor {
			fields = append(fields, holders.Unseen.Is(true))
		}
		ops = b.put(holderTable, name, fields...)
		if is != repeater {
			ops = append(ops, ovsdb.Update(tokenTable, token.UUID(), tokens.Used.Is(token.Used()+1)))
		}
		if is == successor || b.isRemoved(name, a.key()) {
			ops = append(ops, b.void(name, a.key())...)
		}
		return ops, nil
	})
	if err != nil {
		return Grant{}, err
	}
	o.Log.Info("admitted a host", "name", name, "central", a.Central, "from", a.from, "tokenID", a.Token)
	if is == successor {
		// The new host may have another address, and would take this row for a rival's.
		err = o.south.Transact(ctx, chassis.Removal(name)...)
	}
	return grant, err
}

// holderFields begins with the name.
func holderFields(cert *x509.Certificate, issuer trust.Fingerprint) []ovsdb.Field {
	return []ovsdb.Field{
		holders.Name.Is(trust.NameIn(cert)), holders.Key.Is(string(trust.FingerprintOf(cert))), holders.Central.Is(trust.IsMarked(cert)),
		holders.Authority.Is(string(issuer)), holders.Issued.Is(cert.NotBefore.UnixMilli()), holders.Expires.Is(cert.NotAfter.UnixMilli()),
	}
}

func fingerprintsOf(certs []*x509.Certificate) (list []string) {
	for _, cert := range certs {
		list = append(list, string(trust.FingerprintOf(cert)))
	}
	return list
}
