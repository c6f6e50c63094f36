package inpod

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kiln/agent"
	"kiln/agent/objects/kubernetes"
	"kiln/agent/wait"
	"kiln/datapath/host"
	"kiln/ovsdb/trust"
)

type nodeObject struct {
	Metadata kubernetes.Metadata `json:"metadata"`
	Spec     struct {
		PodCIDRs []netip.Prefix `json:"podCIDRs"`
	} `json:"spec"`
	Status struct {
		Addresses []struct {
			Address string `json:"address"`
		} `json:"addresses"`
	} `json:"status"`
}

// Node runs the role node, or with the setting zone all roles for this host, until ctx ends.
func Node(ctx context.Context, process Process) error {
	return withPod(ctx, process, func(ctx context.Context, p *pod) error {
		if err := openSysctls(); err != nil {
			return err
		}
		settings := Settings{"name": p.node}
		companion := agent.Companion{EncapIP: p.address, Follower: p.follower()}
		if p.Chart.Zone {
			return p.runZone(ctx, settings, companion)
		}
		if isMigrating() {
			return p.runStage(ctx, settings, companion)
		}
		return p.runChassis(ctx, settings, companion)
	})
}

// openSysctls undoes the runtime's protection for the network's settings alone. So the Pod need not be privileged.
func openSysctls() error {
	if unix.Access(host.Sysctls+"/ipv4/ip_forward", unix.W_OK) == nil {
		return nil
	}
	err := unix.Mount(host.Sysctls, host.Sysctls, "", unix.MS_BIND, "")
	if err == nil {
		err = unix.Mount("", host.Sysctls, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	}
	if err != nil {
		return fmt.Errorf("%s cannot be made writable, which needs the capability SYS_ADMIN and no AppArmor profile: %w", host.Sysctls, err)
	}
	return nil
}

func (p *pod) ownNode(ctx context.Context) (node kubernetes.Metadata, _ error) {
	// A list needs no right beside those of the role.
	var found kubernetes.List[nodeObject]
	err := p.client.Get(ctx, "/api/v1/nodes?fieldSelector=metadata.name%3D"+p.node, &found)
	if err == nil && len(found.Items) == 0 {
		err = fmt.Errorf("the Node %s does not exist", p.node)
	}
	if err != nil {
		return node, err
	}
	return found.Items[0].Metadata, nil
}

// runZone needs no certificate. The admission policy lets a node Pod name only the chassis that chassisOf gives.
func (p *pod) runZone(ctx context.Context, settings Settings, companion agent.Companion) error {
	err := p.retry(ctx, "the Node", func() error {
		node, err := p.ownNode(ctx)
		companion.Chassis = chassisOf(p.node, node.Annotations)
		return err
	})
	if err != nil {
		return err
	}
	return p.run(ctx, settings, companion)
}

func (p *pod) runChassis(ctx context.Context, settings Settings, companion agent.Companion) error {
	const subject = "the certificate"
	err := p.retry(ctx, subject, func() error {
		node, err := p.ownNode(ctx)
		if err != nil && p.hasUsableFiles() {
			return nil
		}
		if err == nil {
			err = p.keepCertified(ctx, trust.NodeID{Name: p.node, UID: node.UID}, chassisOf(p.node, node.Annotations))
		}
		if err == nil && len(p.southbounds()) == 0 {
			err = errNoCentral
		}
		return err
	})
	if err != nil {
		return err
	}
	own, err := trust.LoadSigner(p.tlsFiles())
	if err != nil {
		return err
	}
	settings["role"] = "node"
	settings["sb"] = strings.Join(p.southbounds(), ",")
	p.addTLS(settings)
	companion.Chassis = trust.NameIn(own.Certificate)
	companion.Southbounds = p.southbounds
	companion.Run = func(ctx context.Context, parts agent.Parts) (ending error) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		p.repeat(ctx, subject, func() error {
			node := parts.Objects.View().Node(p.node)
			if node == nil {
				return nil
			}
			if chassisOf(p.node, node.Annotations) != companion.Chassis {
				ending = fmt.Errorf("%w: the Node has another chassis", ErrRestart)
				stop()
				return nil
			}
			defer dropOtherAuthorities(parts.TLS)
			return p.keepCertified(ctx, trust.NodeID{Name: p.node, UID: string(node.UID)}, companion.Chassis)
		})
		return ending
	}
	return p.run(ctx, settings, companion)
}

var errNoCentral = errors.New("no central Pod has started yet: see the StatefulSet kiln-central")

func (p *pod) southbounds() (remotes []string) {
	all := p.record.Load().Data.members()
	for _, node := range all.nodes() {
		remotes = append(remotes, "ssl:"+netip.AddrPortFrom(all[node], southboundPort).String())
	}
	return remotes
}

// keepCertified asks for a certificate, unless the one that the Pod has is good.
func (p *pod) keepCertified(ctx context.Context, id trust.NodeID, chassis string) error {
	text := []byte(p.record.Load().Data.Authority)
	authorities := trust.Certificates(text)
	own, err := trust.LoadSigner(p.tlsFiles())
	switch {
	case len(authorities) == 0 && err != nil:
		return errNoCentral
	case len(authorities) == 0:
		return nil
	case err == nil:
		holder, _ := trust.NodeOf(own.Certificate)
		if holder == id && trust.NameIn(own.Certificate) == chassis && !needsRenewal(own.Certificate, authorities[0]) {
			return p.trust(text)
		}
	}
	own, err = p.requestCertificate(ctx, chassis)
	if err != nil {
		return err
	}
	p.Log.Info("got a certificate", "chassis", chassis, "until", own.Certificate.NotAfter)
	return errors.Join(own.Save(p.tlsFiles()), p.trust(text))
}

func (p *pod) requestCertificate(ctx context.Context, chassis string) (own trust.Signer, err error) {
	// Each request stays for an hour or more, so a Pod that is not answered makes few.
	const patience, pauseAfterRefusal = 10 * time.Minute, 20 * time.Second
	own.Key, err = trust.NewKey()
	if err != nil {
		return own, err
	}
	raw, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: chassis}}, own.Key)
	if err != nil {
		return own, err
	}
	request := signingRequest{APIVersion: "certificates.k8s.io/v1", Kind: "CertificateSigningRequest"}
	request.Metadata.Name = "kiln-" + strings.ToLower(rand.Text())
	request.Spec.Request = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: raw})
	request.Spec.SignerName = signerName
	request.Spec.Usages = []string{"digital signature", "client auth"}
	if err := p.client.Create(ctx, requestsPath, request, nil); err != nil {
		return own, err
	}
	began := time.Now()
	for time.Since(began) < patience && wait.Pause(ctx, min(100*time.Millisecond+time.Since(began)/4, 5*time.Second)) {
		if err := p.client.Get(ctx, requestsPath+"/"+request.Metadata.Name, &request); err != nil {
			return own, err
		}
		if certs := trust.Certificates(request.Status.Certificate); len(certs) > 0 {
			own.Certificate = certs[0]
			return own, nil
		}
		if refusal := request.Status.refusal(); refusal != nil {
			p.report("the certificate", refusal)
			wait.Pause(ctx, pauseAfterRefusal)
			return own, refusal
		}
		if time.Since(began) > 10*time.Second {
			p.report("the certificate", errUnanswered)
		}
	}
	return own, errUnanswered
}

var errUnanswered = errors.New("no central Pod answers its CertificateSigningRequest: see the StatefulSet kiln-central")
