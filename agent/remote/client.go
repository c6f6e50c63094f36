package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/objects/kubernetes"
	"kiln/agent/wait"
)

const (
	// Service is the central Pods', in kiln's namespace. The annotation homeKey of the Tickets' definition names that.
	Service = "kiln-remote"
	homeKey = objects.KilnGroup + "/namespace"
	route   = "/v1/run"
	// verdictHeader tells kiln's refusals from the API server's. With tryAgain, nothing has run and the cause may pass.
	verdictHeader, refused, tryAgain = "Kiln-Verdict", "refused", "try-again"

	retryPatience = 20 * time.Second
	// leastTries is for a host that is down. The API server chooses a Pod at random, and each such try is slow.
	leastTries = 6
	// A command that changes nothing leaves a silent Pod early. Another waits for the API server to say that it could not connect.
	readingPatience, changingPatience = 8 * time.Second, time.Minute
)

// A Client runs commands in one cluster.
type Client struct {
	api *kubernetes.Client
	// home is kiln's namespace.
	home string
}

// Connect finds kiln in a cluster.
func Connect(ctx context.Context, settings *rest.Config) (*Client, error) {
	api, err := kubernetes.NewClient(settings)
	if err != nil {
		return nil, err
	}
	var definition struct {
		Metadata kubernetes.Metadata `json:"metadata"`
	}
	const path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + Resource
	err = api.Get(ctx, path, &definition)
	// The user may have spent the time logging in.
	if settings.ExecProvider != nil && errors.Is(err, context.DeadlineExceeded) {
		err = api.Get(ctx, path, &definition)
	}
	home := definition.Metadata.Annotations[homeKey]
	switch {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%s has no kiln from the chart with remote.enabled, or remote.subjects lacks you: %w", settings.Host, err)
	case apierrors.IsUnauthorized(err):
		return nil, fmt.Errorf("%s does not accept the kubeconfig's credentials: %w", settings.Host, err)
	case apierrors.IsNotFound(err), err == nil && home == "":
		return nil, fmt.Errorf("%s has no kiln from the chart with remote.enabled", settings.Host)
	case err != nil:
		return nil, fmt.Errorf("the API server is out of reach: %w", err)
	}
	return &Client{api: api, home: home}, nil
}

// A passing failure is one after which the request may be made again.
type passing struct{ error }

// Run returns an ExitStatus if the command fails. When ctx ends, so does the command.
func (c *Client) Run(ctx context.Context, request Request, stdout, stderr io.Writer) error {
	err := request.Check()
	if err != nil {
		return err
	}
	giveUp := time.Now().Add(retryPatience)
	pause := 50 * time.Millisecond
	for tries := 1; ; tries++ {
		start := time.Now()
		err = c.try(ctx, request, stdout, stderr)
		_, mayPass := errors.AsType[passing](err)
		if !mayPass || ctx.Err() != nil || tries >= leastTries && time.Now().After(giveUp) {
			return cmp.Or(ctx.Err(), err)
		}
		if time.Since(start) >= readingPatience {
			fmt.Fprintln(stderr, "kiln: trying again, as", err)
		}
		wait.Pause(ctx, rand.N(pause))
		pause = min(2*pause, 2*time.Second)
	}
}

func (c *Client) try(ctx context.Context, request Request, stdout, stderr io.Writer) error {
	key, err := keyKind().GenerateKey()
	if err != nil {
		return err
	}
	request.Key = key.PublicKey().Bytes()
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	err = c.proveRight(ctx, request.ticket(c.home), body)
	if err != nil {
		return err
	}
	changes := commands[request.Command].changes
	patience := readingPatience
	if changes {
		patience = changingPatience
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(fmt.Errorf("no answer within %v", patience)) })
	response, err := send(ctx, c.api, http.MethodPost, "/api/v1/namespaces/"+c.home+"/services/https:"+Service+":/proxy"+route, body)
	silence.Stop()
	if err != nil {
		return c.unreached(err, changes)
	}
	defer response.Body.Close()
	switch verdict := response.Header.Get(verdictHeader); {
	case response.StatusCode == http.StatusOK:
		return readAnswer(response.Body, key, stdout, stderr)
	case verdict == tryAgain:
		return passing{failureIn(response)}
	case verdict == refused, response.StatusCode < http.StatusInternalServerError:
		return failureIn(response)
	}
	return c.unreached(failureIn(response), changes)
}

func (c *Client) proveRight(ctx context.Context, key ticketKey, body []byte) error {
	err := writeTicket(ctx, c.api, key, body)
	switch {
	case apierrors.IsForbidden(err):
		const format = "this needs the right to create and patch %s named %q in the namespace %s\n%w"
		return fmt.Errorf(format, Resource, key.name, key.namespace, err)
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return passing{err}
	}
	return err
}

// unreached lets a change be tried again only if it cannot have arrived.
func (c *Client) unreached(cause error, changes bool) error {
	err := fmt.Errorf("no Pod of the Service %s/%s answers: %w", c.home, Service, cause)
	if !changes || strings.Contains(cause.Error(), "dial tcp") || strings.Contains(cause.Error(), "no endpoints available") {
		return passing{err}
	}
	return fmt.Errorf("%w\nthe command may have run", err)
}

// send is for what the REST client cannot do: read a header, or never repeat a request.
func send(ctx context.Context, api *kubernetes.Client, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, api.REST.Get().AbsPath(path).URL().String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// A redirect would take the credentials along.
	return api.REST.Client.Transport.RoundTrip(request)
}

// failureIn takes the API server's Status, or plain text.
func failureIn(response *http.Response) error {
	const longest = 4 << 10
	text, _ := io.ReadAll(io.LimitReader(response.Body, longest))
	var status struct {
		Message string `json:"message"`
	}
	_ = json.Unmarshal(text, &status)
	return errors.New(health.Printable(cmp.Or(status.Message, string(bytes.TrimSpace(text)), response.Status)))
}
