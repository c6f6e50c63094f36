package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"kiln/agent"
	"kiln/config"
	"kiln/ovsdb/jsonrpc"
)

const askPatience = 2 * time.Minute

// addLocalFlags declares how a command finds the process on this host.
func addLocalFlags(cmd *cobra.Command) {
	cmd.Flags().String("run-dir", config.DefaultRunDir, "`DIR` of the running kiln's sockets")
	cmd.Flags().String("config", "", "take run-dir from this `FILE`")
}

// ask gets a route of the running process, and decodes its JSON.
func ask[T any](cmd *cobra.Command, route string) (answer T, err error) {
	err = exchange(cmd, http.MethodGet, route, nil, func(body io.Reader) error { return json.NewDecoder(body).Decode(&answer) })
	return answer, err
}

// exchange makes a request of the running process, and lets read, unless it is
// nil, have the reply.
func exchange(cmd *cobra.Command, method, route string, body io.Reader, read func(io.Reader) error) error {
	dir, err := config.Lookup(cmd.Flags(), "run-dir")
	if err != nil {
		return err
	}
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return jsonrpc.DialUnix(ctx, filepath.Join(dir, agent.Socket))
		},
	}
	if body == nil {
		transport.ResponseHeaderTimeout = askPatience
	}
	request, err := http.NewRequestWithContext(cmd.Context(), method, "http://kiln"+route, body)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("kiln is not running here, or run-dir is not %s: %w", dir, err)
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusNotFound:
		return errors.New("the kiln on this host lacks the role for that, or is an older one")
	case response.StatusCode != http.StatusOK:
		text, _ := io.ReadAll(response.Body)
		return errors.New(string(bytes.TrimSpace(text)))
	case read == nil:
		return nil
	}
	return read(response.Body)
}
