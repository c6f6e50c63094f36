package kubernetes

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"kiln/agent/wait"
)

const requestPatience = 30 * time.Second

// A Client is for the objects that are none of kiln's kinds. A path is such as /api/v1/nodes/a, and may have a query.
// Errors are those of k8s.io/apimachinery/pkg/api/errors.
type Client struct {
	REST *rest.RESTClient
	// credentials is nil unless the Client is from Dial.
	credentials *credentials
}

// Dial reads a kubeconfig. A process that lasts must then call Run.
func Dial(kubeconfig string) (*Client, error) {
	access := &credentials{path: kubeconfig}
	_, err := access.load()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	client, err := restClient(access.inUse.Config, access)
	return &Client{REST: client, credentials: access}, err
}

// NewClient is for a command, which has found its settings by kubectl's rules.
func NewClient(settings *rest.Config) (*Client, error) {
	transport, err := rest.TransportFor(settings)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	client, err := restClient(settings, transport)
	return &Client{REST: client}, err
}

func restClient(settings *rest.Config, transport http.RoundTripper) (*rest.RESTClient, error) {
	settings = rest.CopyConfig(settings)
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	// Writes are bounded by concurrentWrites, and the server has its own fairness.
	settings.QPS = -1
	settings.WarningHandler = rest.NoWarnings{}
	settings.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.UnversionedRESTClientForConfigAndClient(settings, &http.Client{Transport: transport})
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	return client, nil
}

// Run follows the kubeconfig of Dial until ctx ends.
func (c *Client) Run(ctx context.Context, log *slog.Logger) { c.credentials.follow(ctx, log) }

// Get reads an object or a list.
func (c *Client) Get(ctx context.Context, path string, into any) error {
	return finish(ctx, c.REST.Get().RequestURI(path), into)
}

// Create adds an object to a collection. As with Update and Patch, into may be nil.
func (c *Client) Create(ctx context.Context, path string, object, into any) error {
	return c.write(ctx, c.REST.Post().SetHeader("Content-Type", string(plainJSON)), path, object, into)
}

// Update replaces an object.
func (c *Client) Update(ctx context.Context, path string, object, into any) error {
	return c.write(ctx, c.REST.Put().SetHeader("Content-Type", string(plainJSON)), path, object, into)
}

// Patch merges. A metadata.resourceVersion in the patch is a condition.
func (c *Client) Patch(ctx context.Context, path string, patch, into any) error {
	return c.write(ctx, c.REST.Patch(types.MergePatchType), path, patch, into)
}

// Delete deletes an object.
func (c *Client) Delete(ctx context.Context, path string) error {
	return finish(ctx, c.REST.Delete().RequestURI(path), nil)
}

func (*Client) write(ctx context.Context, request *rest.Request, path string, body, into any) error {
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return finish(ctx, request.RequestURI(path).Body(text), into)
}

func finish(ctx context.Context, request *rest.Request, into any) error {
	result := request.Timeout(requestPatience).Do(ctx)
	if result.Error() != nil || into == nil {
		return result.Error()
	}
	text, _ := result.Raw()
	return json.Unmarshal(text, into)
}

// Metadata is as much of any object's as is commonly needed.
type Metadata struct {
	Name        string            `json:"name,omitempty"`
	Namespace   string            `json:"namespace,omitempty"`
	UID         string            `json:"uid,omitempty"`
	Version     string            `json:"resourceVersion,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Deleted     time.Time         `json:"deletionTimestamp,omitzero"`
}

// A List is the reply for a collection.
type List[T any] struct {
	Metadata Metadata `json:"metadata"`
	Items    []T      `json:"items"`
}

// Follow tells take of a small collection, at first and after each change, or else of why it cannot be read.
// The map is by namespace and name, and is take's only during the call. Follow returns when ctx ends.
func Follow[T any](ctx context.Context, c *Client, path string, selectors url.Values, take func(map[string]T, error)) {
	for more := true; more; more = wait.Pause(ctx, time.Second) {
		err := listAndWatch(ctx, c, path+"?"+selectors.Encode(), take)
		if err != nil && ctx.Err() == nil {
			take(nil, err)
		}
	}
}

// listAndWatch returns nil when the watch ends, as only the next list can tell whether that is a fault.
func listAndWatch[T any](ctx context.Context, c *Client, path string, take func(map[string]T, error)) error {
	const watchTime = 10 * time.Minute
	var list List[jsontext.Value]
	err := c.Get(ctx, path, &list)
	if err != nil {
		return err
	}
	items := map[string]T{}
	for _, text := range list.Items {
		if err := applyEvent(items, "ADDED", text); err != nil {
			return err
		}
	}
	take(items, nil)
	ctx, cancel := context.WithTimeout(ctx, watchTime)
	defer cancel()
	stream, err := c.REST.Get().RequestURI(path).Param("watch", "true").Param("resourceVersion", list.Metadata.Version).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	return watchItems(stream, items, take)
}

func watchItems[T any](stream io.Reader, items map[string]T, take func(map[string]T, error)) error {
	for decoder := jsontext.NewDecoder(stream); ; {
		var event struct {
			Type   string         `json:"type"`
			Object jsontext.Value `json:"object"`
		}
		hasEnded := json.UnmarshalDecode(decoder, &event) != nil
		if hasEnded || event.Type == "ERROR" {
			return nil
		}
		if err := applyEvent(items, event.Type, event.Object); err != nil {
			return err
		}
		take(items, nil)
	}
}

func applyEvent[T any](items map[string]T, event string, text jsontext.Value) error {
	meta := readWire(text).Metadata
	key := meta.Namespace + "/" + meta.Name
	if event == "DELETED" {
		delete(items, key)
		return nil
	}
	var item T
	err := json.Unmarshal(text, &item)
	items[key] = item
	return err
}
