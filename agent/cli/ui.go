package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kiln/agent/ui"
)

// uiPort is the same for everybody, so that a link to a view works for a colleague too.
const uiPort = 9477

func uiCommand() *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use: "ui", Short: "Serve a page with the hosts, a map of connections and drops, traces and plans", Args: cobra.NoArgs,
		Long: "Serve a page with the hosts, a map of connections and drops, traces and plans, until Ctrl-C.\n\n" +
			"It listens on 127.0.0.1, and prints a link that works once. It runs kiln's commands with your rights, and changes nothing.",
		Example: "  kiln ui\n  ssh -t -L 9477:127.0.0.1:9477 HOST sudo kiln ui",
		RunE:    func(cmd *cobra.Command, _ []string) error { return serveUI(cmd, port) },
	}
	cmd.Flags().Uint16Var(&port, "port", uiPort, "listen on this `PORT` of 127.0.0.1; 0 takes a free one")
	addReachFlags(cmd)
	addLaptopFlags(cmd)
	// The page's commands each find their own Node.
	_ = cmd.Flags().MarkHidden("node")
	return cmd
}

func serveUI(cmd *cobra.Command, port uint16) error {
	if cmd.Flags().Changed("node") {
		return errors.New("--node does not go with ui, which shows the whole cluster")
	}
	// A wrong kubeconfig is better told here than on the page.
	_, err := findLaptop(cmd, false)
	if err != nil {
		return err
	}
	var flags []string
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if slices.Contains(laptopFlags, flag.Name) || slices.Contains(directFlags, flag.Name) {
			flags = append(flags, "--"+flag.Name+"="+flag.Value.String())
		}
	})
	server, err := ui.Listen(port, ui.ThisProgram(cmd.Root().Name(), flags))
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("port %d is taken, perhaps by another kiln ui: give --port 0 for a free one", port)
	}
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "Open this link. It works once:\n\n  %s\n\nEnter prints another, and Ctrl-C ends.\n", server.NewLink())
	// Reading the terminal would otherwise stop a `kiln ui &`.
	signal.Ignore(syscall.SIGTTIN)
	go printLinks(server, cmd.InOrStdin(), out)
	return server.Serve(cmd.Context())
}

// printLinks ends with its input, or with the process.
func printLinks(server *ui.Server, in io.Reader, out io.Writer) {
	for lines := bufio.NewScanner(in); lines.Scan(); {
		fmt.Fprintf(out, "  %s\n", server.NewLink())
	}
}
