// Package local makes requests of the kiln that runs on this host.
package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"kiln/ovsdb/jsonrpc"
)

// Socket is the process's, in its run directory.
const Socket = "kiln.sock"

const patience = 2 * time.Minute

// ErrNoRoute means that the process does not serve a request.
var ErrNoRoute = errors.New("the kiln on this host lacks the role for that, or is an older one")

// A Process is known by its run directory.
type Process struct{ RunDir string }

// Get decodes the JSON of a route.
func Get[T any](ctx context.Context, p Process, route string) (answer T, err error) {
	err = p.Exchange(ctx, http.MethodGet, route, nil, func(body io.Reader) error { return json.NewDecoder(body).Decode(&answer) })
	return answer, err
}

// Exchange makes a request, and lets read, unless it is nil, have the reply.
func (p Process) Exchange(ctx context.Context, method, route string, body io.Reader, read func(io.Reader) error) error {
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return jsonrpc.DialUnix(ctx, filepath.Join(p.RunDir, Socket))
		},
	}
	if body == nil {
		transport.ResponseHeaderTimeout = patience
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://kiln"+route, body)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("kiln is not running here, or run-dir is not %s: %w", p.RunDir, err)
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusNotFound:
		return ErrNoRoute
	case response.StatusCode != http.StatusOK:
		text, _ := io.ReadAll(response.Body)
		return errors.New(string(bytes.TrimSpace(text)))
	case read == nil:
		return nil
	}
	return read(response.Body)
}
