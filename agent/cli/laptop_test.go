package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"kiln/agent/remote"
)

// A new flag must be judged: it either names nothing on the host and goes into the table of package remote, or stays here.
func TestEveryFlagIsKnownToTheClusterOrKeptFromIt(t *testing.T) {
	for _, program := range []string{"kiln", PluginName} {
		for _, name := range remote.Commands() {
			cmd, _, err := Root(program).Find(strings.Split(name, "-"))
			if err != nil || remoteName(cmd) != strings.TrimSuffix(name, "-port") {
				t.Errorf("%s lacks %s", program, name)
				continue
			}
			cmd.Flags().VisitAll(func(flag *pflag.Flag) {
				staysHere := slices.Contains(slices.Concat(laptopFlags, directFlags, []string{"write", "duration"}), flag.Name)
				staysHere = staysHere || offlineFlags[name] == flag.Name
				if staysHere == slices.Contains(remote.FlagsOf(name), flag.Name) {
					t.Errorf("%s --%s must be either for the cluster or not", name, flag.Name)
				}
			})
		}
	}
}

func TestAKilnOnThisHostGoesBeforeAKubeconfig(t *testing.T) {
	t.Setenv("KUBECONFIG", t.TempDir()) // which cannot be read as one
	for command, want := range map[string]string{
		"status":                         "kiln is not running here, or run-dir is not",
		"status --context a":             "kubeconfig: ",
		"trace --node a --sb unix:x a b": "--sb does not go with --node",
	} {
		if status, output := run(t, command); status != 1 || !strings.Contains(output, want) {
			t.Errorf("kiln %s ends with %d and %q, not %q", command, status, output, want)
		}
	}
}
