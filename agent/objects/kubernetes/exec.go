package kubernetes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
)

// Each message of the protocol for exec starts with one of these.
const (
	inputChannel byte = iota
	outputChannel
	errorChannel
	statusChannel
	closeChannel byte = 255
)

// An Exec is a command in a container.
type Exec struct {
	Namespace, Pod, Container string
	Command                   []string
	Input                     []byte
}

// Exec returns a command's output. If that fails, the error has what it wrote to its standard error.
func (c *Client) Exec(ctx context.Context, e Exec) ([]byte, error) {
	const longestMessage = 16 << 20
	request := c.REST.Get().AbsPath("/api/v1/namespaces", e.Namespace, "pods", e.Pod, "exec").Param("container", e.Container).
		Param("stdout", "true").Param("stderr", "true").Param("stdin", fmt.Sprint(len(e.Input) > 0))
	for _, word := range e.Command {
		request.Param("command", word)
	}
	// A redirect would take the credentials along.
	client := &http.Client{Transport: c.REST.Client.Transport, CheckRedirect: func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse
	}}
	options := &websocket.DialOptions{HTTPClient: client, Subprotocols: []string{"v5.channel.k8s.io"}}
	conn, response, err := websocket.Dial(ctx, request.URL().String(), options)
	if err != nil && response != nil && response.Body != nil {
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		err = fmt.Errorf("%s: %s", response.Status, narrow[execStatus](text).Message)
	}
	if err != nil {
		return nil, fmt.Errorf("run %s in the Pod %s: %w", e.Command[0], e.Pod, err)
	}
	conn.SetReadLimit(longestMessage)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer func() { _ = conn.CloseNow() }()
	if len(e.Input) > 0 {
		sender.Go(func() { sendInput(ctx, conn, e.Input) })
	}
	output, err := readOutput(ctx, conn)
	if err != nil {
		return output, fmt.Errorf("%s in the Pod %s: %w", e.Command[0], e.Pod, err)
	}
	return output, nil
}

// sendInput leaves it to the reader to notice a connection that breaks.
func sendInput(ctx context.Context, conn *websocket.Conn, input []byte) {
	const piece = 32 << 10
	for part := range slices.Chunk(input, piece) {
		if conn.Write(ctx, websocket.MessageBinary, append([]byte{inputChannel}, part...)) != nil {
			return
		}
	}
	_ = conn.Write(ctx, websocket.MessageBinary, []byte{closeChannel, inputChannel})
}

type execStatus struct {
	Status  string `json:"status"`
	Message string `json:"message"`
}

func readOutput(ctx context.Context, conn *websocket.Conn) ([]byte, error) {
	var output, complaint bytes.Buffer
	for {
		_, message, err := conn.Read(ctx)
		if err != nil {
			return nil, fmt.Errorf("the connection ended before the command: %w", err)
		}
		if len(message) < 2 {
			continue
		}
		switch message[0] {
		case outputChannel:
			output.Write(message[1:])
		case errorChannel:
			complaint.Write(message[1:])
		case statusChannel:
			var status execStatus
			err := json.Unmarshal(message[1:], &status)
			if err == nil && status.Status != "Success" {
				err = errors.New(strings.TrimSpace(status.Message + ": " + complaint.String()))
			}
			return output.Bytes(), err
		}
	}
}
