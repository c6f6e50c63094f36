package cli

import (
	"io"

	"github.com/spf13/cobra"

	"kiln/agent/admission"
	"kiln/agent/local"
	"kiln/config"
)

// addLocalFlags declares how a command finds the process on this host.
func addLocalFlags(cmd *cobra.Command) {
	cmd.Flags().String("run-dir", config.DefaultRunDir, "`DIR` of the running kiln's sockets")
	cmd.Flags().String("config", "", "take run-dir from this `FILE`")
}

func process(cmd *cobra.Command) (local.Process, error) {
	dir, err := config.Lookup(cmd.Flags(), "run-dir")
	return local.Process{RunDir: dir}, err
}

// ask gets a route of the running process, and decodes its JSON.
func ask[T any](cmd *cobra.Command, route string) (answer T, err error) {
	p, err := process(cmd)
	if err != nil {
		return answer, err
	}
	return local.Get[T](cmd.Context(), p, route)
}

// exchange makes a request of the running process, and lets read, unless it is
// nil, have the reply.
func exchange(cmd *cobra.Command, method, route string, body io.Reader, read func(io.Reader) error) error {
	p, err := process(cmd)
	if err != nil {
		return err
	}
	return p.Exchange(cmd.Context(), method, route, body, read)
}

// call makes a request of this host's admission.Office.
func call[In, Out any](cmd *cobra.Command, route admission.Route[In, Out], in In) (out Out, err error) {
	p, err := process(cmd)
	if err != nil {
		return out, err
	}
	return route.Call(cmd.Context(), p, in)
}
