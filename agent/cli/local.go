package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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

const askPatience = 30 * time.Second

// addLocalFlags declares how a command finds the process on this host.
func addLocalFlags(cmd *cobra.Command) {
	cmd.Flags().String("run-dir", config.DefaultRunDir, "`DIR` of the running kiln's sockets")
	cmd.Flags().String("config", "", "take run-dir from this `FILE`")
}

// ask gets a route of the running process, and decodes its JSON.
func ask[T any](cmd *cobra.Command, route string) (answer T, err error) {
	dir, err := config.RunDir(cmd.Flags())
	if err != nil {
		return answer, err
	}
	socket := filepath.Join(dir, agent.Socket)
	client := http.Client{Timeout: askPatience, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return jsonrpc.DialUnix(ctx, socket) },
	}}
	request, err := http.NewRequestWithContext(cmd.Context(), http.MethodGet, "http://kiln"+route, nil)
	if err != nil {
		return answer, err
	}
	response, err := client.Do(request)
	if err != nil {
		return answer, fmt.Errorf("kiln is not running here, or run-dir is not %s: %w", dir, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return answer, errors.New(string(bytes.TrimSpace(text)))
	}
	return answer, json.NewDecoder(response.Body).Decode(&answer)
}
