package remote

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"kiln/agent/objects"
	"kiln/agent/objects/kubernetes"
)

// Resource is what RBAC calls the Tickets.
const Resource = "tickets." + objects.KilnGroup

const ticketLifetime, apiPatience = time.Minute, 10 * time.Second

// errNoTicket says nothing of the cause, as anyone may ask.
var errNoTicket = errors.New("no Ticket stands for this request")

type ticketKey struct{ namespace, name string }

func (k ticketKey) path() string {
	return "/apis/" + objects.KilnGroup + "/v1/namespaces/" + k.namespace + "/tickets/" + k.name
}

type ticket struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		kubernetes.Metadata `json:",embed"`
		Created             time.Time `json:"creationTimestamp,omitzero"`
	} `json:"metadata"`
	Digest string `json:"digest"`
}

func digestOf(request []byte) string { return fmt.Sprintf("%x", sha256.Sum256(request)) }

// writeTicket applies it, as RBAC knows the name of a new object only then.
func writeTicket(ctx context.Context, api *kubernetes.Client, key ticketKey, request []byte) error {
	t := ticket{APIVersion: objects.KilnGroup + "/v1", Kind: "Ticket", Digest: digestOf(request)}
	t.Metadata.Name = key.name
	text, err := json.Marshal(t)
	if err != nil {
		return err
	}
	apply := api.REST.Patch(types.ApplyPatchType).AbsPath(key.path()).Param("fieldManager", "kiln").Param("force", "true")
	return apply.Body(text).Timeout(apiPatience).Do(ctx).Error()
}

// readTicket returns a Ticket that stands for the request, and whether it is still good. It goes by the API server's clock alone.
func readTicket(ctx context.Context, api *kubernetes.Client, key ticketKey, request []byte) (t ticket, isGood bool, _ error) {
	const largest = 2 << 20
	ctx, cancel := context.WithTimeout(ctx, apiPatience)
	defer cancel()
	response, err := send(ctx, api, http.MethodGet, key.path(), nil)
	if err != nil {
		return t, false, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return t, false, errNoTicket
	}
	if response.StatusCode != http.StatusOK {
		return t, false, failureIn(response)
	}
	now, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		return t, false, fmt.Errorf("the API server gives no time: %w", err)
	}
	err = json.UnmarshalRead(io.LimitReader(response.Body, largest), &t)
	if err != nil {
		return t, false, err
	}
	if t.Digest != digestOf(request) {
		return t, false, errNoTicket
	}
	// A finalizer would keep a used one.
	return t, now.Sub(t.Metadata.Created) <= ticketLifetime && t.Metadata.Deleted.IsZero(), nil
}

// useTicket deletes it. That succeeds for only one of those that have read it.
func useTicket(ctx context.Context, api *kubernetes.Client, key ticketKey, t ticket) error {
	options := fmt.Appendf(nil, `{"preconditions": {"uid": %q, "resourceVersion": %q}}`, t.Metadata.UID, t.Metadata.Version)
	deletion := api.REST.Delete().AbsPath(key.path()).SetHeader("Content-Type", "application/json").Body(options)
	err := deletion.Timeout(apiPatience).Do(ctx).Error()
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return errNoTicket
	}
	return err
}
