package cli

import (
	"strings"
	"testing"
)

func run(t *testing.T, command string) (status int, output string) {
	t.Setenv("KILN_RUN_DIR", t.TempDir())
	var out strings.Builder
	return Main(strings.Fields("kiln "+command), &out, &out), out.String()
}

func TestAMisspeltCommandFails(t *testing.T) {
	groups := []string{"", "completion"}
	for _, command := range Root("kiln").Commands() {
		if command.HasSubCommands() {
			groups = append(groups, command.Name())
		}
	}
	for _, group := range groups {
		if status, output := run(t, group+" misspelt argument"); status == 0 || !strings.Contains(output, `unknown command "misspelt"`) {
			t.Errorf("kiln %s misspelt ends with %d:\n%s", group, status, output)
		}
		if status, output := run(t, group); status != 0 || !strings.Contains(output, "Available Commands") {
			t.Errorf("kiln %s ends with %d:\n%s", group, status, output)
		}
	}
}

func TestAnEmptyMemberIsNotTakenForThisOne(t *testing.T) {
	for command, want := range map[string]string{
		"cluster remove c=": "names no member", "cluster remove c": "not running here", "cluster leave": "not running here",
	} {
		if _, output := run(t, command); !strings.Contains(output, want) {
			t.Errorf("kiln %s says %q, not %q", command, output, want)
		}
	}
}
