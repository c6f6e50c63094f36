package cli

import (
	"bufio"
	"context"
	"io"
	"net/url"
	"strings"
	"testing"

	"kiln/agent/ui"
)

func TestThePageRunsOnlyCommandsAndFlagsThatExist(t *testing.T) {
	for _, program := range []string{"kiln", PluginName} {
		for _, line := range ui.Lines() {
			cmd, _, err := Root(program).Find(line[:1])
			if err != nil {
				t.Errorf("%s lacks %s", program, line[0])
				continue
			}
			for _, flag := range append(append(line[1:], directFlags...), "kubeconfig", "context") {
				name, _, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
				if cmd.Flags().Lookup(name) == nil {
					t.Errorf("%s %s lacks --%s", program, line[0], name)
				}
			}
		}
	}
}

func TestEnterPrintsAnotherLink(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	printed, out := io.Pipe()
	root := Root("kiln")
	root.SetArgs([]string{"ui", "--port=0", "--run-dir", t.TempDir()})
	root.SetIn(strings.NewReader("\n"))
	root.SetOut(out)
	go func() { out.CloseWithError(root.ExecuteContext(ctx)) }()
	var links []string
	lines := bufio.NewScanner(printed)
	for len(links) < 2 && lines.Scan() {
		if strings.Contains(lines.Text(), "#token=") {
			links = append(links, strings.TrimSpace(lines.Text()))
		}
	}
	if len(links) < 2 || links[0] == links[1] {
		t.Fatalf("it prints %q, and ends with %v", links, lines.Err())
	}
	address, _ := url.Parse(links[0])
	if status, output := run(t, "ui --port "+address.Port()); status != 1 || !strings.Contains(output, "is taken") {
		t.Errorf("a second on that port ends with %d: %s", status, output)
	}
	stop()
	if lines.Scan() || lines.Err() != nil {
		t.Errorf("it ends with %q and %v", lines.Text(), lines.Err())
	}
}
