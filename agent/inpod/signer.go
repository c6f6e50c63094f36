package inpod

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"kiln/agent/objects"
	"kiln/agent/objects/kubernetes"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/trust"
)

const (
	requestsPath = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
	signerName   = "kiln.io/chassis"
	nodeAccount  = "kiln-pod-node"
	// The API server copies these from the token of whoever asks.
	nodeNameClaim = "authentication.kubernetes.io/node-name"
	nodeUIDClaim  = "authentication.kubernetes.io/node-uid"
)

type signingRequest struct {
	APIVersion string              `json:"apiVersion"`
	Kind       string              `json:"kind"`
	Metadata   kubernetes.Metadata `json:"metadata"`
	Spec       struct {
		Request    []byte              `json:"request"`
		SignerName string              `json:"signerName"`
		Usages     []string            `json:"usages"`
		Username   string              `json:"username,omitempty"`
		Extra      map[string][]string `json:"extra,omitempty"`
	} `json:"spec"`
	Status requestStatus `json:"status"`
}

type requestStatus struct {
	Conditions  []requestCondition `json:"conditions,omitempty"`
	Certificate []byte             `json:"certificate,omitempty"`
}

type requestCondition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (r signingRequest) claim(key string) string { return strings.Join(r.Spec.Extra[key], ",") }

func (s requestStatus) isFinal() bool { return s.Certificate != nil || s.refusal() != nil }

// refusal returns why the request will never be signed, or nil.
func (s requestStatus) refusal() error {
	for _, c := range s.Conditions {
		if c.Type != "Approved" {
			return errors.New(c.Message)
		}
	}
	return nil
}

// chassisOf returns the name that a Node's certificate bears. Only an operator or an earlier plugin can have set another than the Node's.
func chassisOf(name string, annotations map[string]string) string {
	if chassis := annotations[objects.AnnotationChassis]; chassis != "" {
		return chassis
	}
	return name
}

// errUnknownNode may pass, as the Node can be newer than this Pod's view.
var errUnknownNode = errors.New("its Node is not known")

// checkChassis returns why a Node may not be the chassis of a name.
func checkChassis(view objects.View, id trust.NodeID, chassis string) error {
	node := view.Node(id.Name)
	switch {
	case node == nil:
		return errUnknownNode
	case string(node.UID) != id.UID:
		return fmt.Errorf("it is of an earlier Node %s. If that lasts, delete the Pod of kiln-node there", node.Name)
	case chassis == node.Name:
		return nil
	case chassis != chassisOf(node.Name, node.Annotations):
		return fmt.Errorf("the chassis of the Node %s is not %q", node.Name, chassis)
	case strings.HasPrefix(chassis, memberPrefix):
		return fmt.Errorf("%q is a name for central Pods", chassis)
	case view.Node(chassis) != nil:
		return fmt.Errorf("the chassis %q is that of the Node of this name", chassis)
	}
	return nil
}

// checkRivals is for a new certificate only, as it visits all Nodes. A cloned disk has the chassis of its original.
func checkRivals(view objects.View, node, chassis string) error {
	if chassis == node {
		return nil
	}
	own := view.Node(node)
	for _, other := range objects.ListOf[*objects.Node](view, objects.KindNode) {
		if other.Name != node && other.Annotations[objects.AnnotationChassis] == chassis && !other.Created.After(own.Created) {
			return fmt.Errorf("the Node %s has the chassis %q too: remove the annotation %s from one of them",
				other.Name, chassis, objects.AnnotationChassis)
		}
	}
	return nil
}

// vetPeers refuses the certificate of a Node that is gone. While the Nodes are unknown, all stay good.
func vetPeers(store objects.Store) func(trust.Peer) error {
	return func(peer trust.Peer) error {
		id, isOfNode := trust.NodeOf(peer.Certificate)
		view := store.View()
		if !isOfNode || view.Objects == nil {
			return nil
		}
		err := checkChassis(view, id, peer.Name)
		if err != nil {
			return fmt.Errorf("the certificate of %s is void: %w", peer.Name, err)
		}
		return nil
	}
}

// signRequests answers node Pods until ctx ends. Every central Pod does, and the API server takes the first answer.
func (a *authority) signRequests(ctx context.Context, store objects.Store) {
	var open atomic.Pointer[[]signingRequest]
	open.Store(new([]signingRequest))
	wake := make(chan struct{}, 1)
	done := make(chan struct{})
	go func() {
		defer close(done)
		only := url.Values{"fieldSelector": {"spec.signerName=" + signerName}}
		kubernetes.Follow(ctx, a.client, requestsPath, only, func(found map[string]signingRequest, err error) {
			a.report("the requests for certificates", err)
			// The map would else keep each answered request until the API server drops it.
			maps.DeleteFunc(found, func(_ string, r signingRequest) bool { return r.Status.isFinal() })
			open.Store(new(slices.Collect(maps.Values(found))))
			ovsdb.Wake(wake)
		})
	}()
	defer func() { <-done }()
	for wait.For(ctx, wake, time.Now().Add(retryPause)) {
		var failure error
		for _, request := range *open.Load() {
			err := unlessConflict(a.answer(ctx, store.View(), request))
			if err != nil {
				failure = fmt.Errorf("%s: %w", request.Metadata.Name, err)
			}
		}
		a.report("signing certificates", failure)
	}
}

func (a *authority) answer(ctx context.Context, view objects.View, request signingRequest) error {
	signer, err := a.signer()
	if err != nil || !view.Current {
		return err
	}
	cert, refusal := a.certify(signer, view, request)
	if errors.Is(refusal, errUnknownNode) {
		return nil
	}
	verdict := requestCondition{Type: "Approved", Status: "True", Reason: "NodeOfToken", Message: "for the Node of the Pod that asks"}
	if refusal != nil {
		verdict = requestCondition{Type: "Denied", Status: "True", Reason: "NotAllowed", Message: refusal.Error()}
	}
	path := requestsPath + "/" + request.Metadata.Name
	patch := struct {
		Metadata kubernetes.Metadata `json:"metadata"`
		Status   requestStatus       `json:"status"`
	}{Metadata: kubernetes.Metadata{Version: request.Metadata.Version}, Status: requestStatus{Conditions: []requestCondition{verdict}}}
	if len(request.Status.Conditions) == 0 {
		return a.client.Patch(ctx, path+"/approval", patch, nil)
	}
	// Somebody else's approval does not make a request good.
	if refusal != nil {
		verdict.Type = "Failed"
		patch.Status = requestStatus{Conditions: append(slices.Clone(request.Status.Conditions), verdict)}
	} else {
		patch.Status = requestStatus{Certificate: trust.PEM(cert)}
	}
	return a.client.Patch(ctx, path+"/status", patch, nil)
}

func (a *authority) certify(signer trust.Signer, view objects.View, request signingRequest) (*x509.Certificate, error) {
	id := trust.NodeID{Name: request.claim(nodeNameClaim), UID: request.claim(nodeUIDClaim)}
	if request.Spec.Username != "system:serviceaccount:"+a.namespace+":"+nodeAccount || id.Name == "" {
		return nil, errors.New("only kiln's node Pods get these certificates")
	}
	block, _ := pem.Decode(request.Spec.Request)
	if block == nil {
		return nil, errors.New("the request is not in PEM")
	}
	asked, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, err
	}
	chassis := asked.Subject.CommonName
	if err := errors.Join(asked.CheckSignature(), checkChassis(view, id, chassis)); err != nil {
		return nil, err
	}
	if err := checkRivals(view, id.Name, chassis); err != nil {
		return nil, err
	}
	return signer.CertifyNode(chassis, id, asked.PublicKey, certificateLifetime)
}
