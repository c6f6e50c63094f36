package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

// byPrefix takes every listener without TLS as exposed.
type byPrefix struct{}

func (byPrefix) Remote(text string) (Address, error) {
	return Address{TLS: strings.HasPrefix(text, "ssl:")}, nil
}

func (byPrefix) Listener(text string) (Address, error) {
	return Address{TLS: strings.HasPrefix(text, "pssl:"), Exposed: strings.HasPrefix(text, "ptcp:")}, nil
}

func load(t *testing.T, name, content, arguments string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	AddFlags(flags)
	if err := flags.Parse(append(strings.Fields(arguments), "--config", path)); err != nil {
		t.Fatal(err)
	}
	return Load(flags, byPrefix{})
}

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	t.Setenv("KILN_NAME", "variable")
	t.Setenv("KILN_DATA_DIR", "variable")
	for name, content := range map[string]string{
		"a.yaml":   "role: [node, db]\nname: file\ndata-dir: file\nrun-dir: file\n",
		"a.toml":   "role = 'node,db'\nname = 'file'\ndata-dir = 'file'\nrun-dir = 'file'\n",
		"bom.json": "\ufeff" + `{"role": ["node", "db"], "name": "file", "data-dir": "file", "run-dir": "file"}`,
	} {
		c, err := load(t, name, content, "--name=flag")
		if err != nil {
			t.Fatal(err)
		}
		got := []string{c.Name, c.DataDir, c.RunDir, c.PodCIDR[0].String()}
		if !slices.Equal(got, []string{"flag", "variable", "file", "10.16.0.0/16"}) || !slices.Equal(c.Roles, []Role{RoleDB, RoleNode}) {
			t.Errorf("%s gives %v and %v", name, got, c.Roles)
		}
	}
}

func TestAFaultIsNamedWithItsPlace(t *testing.T) {
	for _, c := range []struct{ file, wrong, right, want string }{
		{file: "role: all\nlog-level: loud", right: "--log-level=warn", want: "a.yaml:2: log-level: expected debug"},
		{file: "role: all\n\ncolour: red", want: "a.yaml:3: colour: unknown key"},
		{file: "role: all\n---\nname: a", want: "a.yaml:3: a second document"},
		{right: "--role=db", want: "no role is given"},
		{wrong: "--role=db --gateway", right: "--role=node", want: "--gateway: it needs the role node"},
		{wrong: "--role=db --nb-listen=ptcp:6641", right: "--insecure", want: "would let anyone"},
		{wrong: "--role=node --sb=ssl:a:1", right: "--tls-cert=c --tls-key=k --tls-ca=a", want: "needs tls-cert"},
		{wrong: "--role=all --pod-cidr=100.64.1.0/24", right: "--join-cidr=100.65.0.0/16", want: "overlaps join-cidr"},
		{wrong: "--role=db --name=b --raft-addr=127.0.0.1:1 --raft-peers=a=127.0.0.1:1", right: "--name=a", want: "name, b, among them"},
	} {
		_, err := load(t, "a.yaml", c.file, c.wrong)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q %s: got %v, want %q", c.file, c.wrong, err, c.want)
		}
		_, err = load(t, "a.yaml", c.file, c.wrong+" "+c.right)
		if c.right != "" && err != nil {
			t.Errorf("%s does not mend %q: %v", c.right, c.want, err)
		}
	}
}

func TestOnlySomeChangesToTheTemplateNeedARestart(t *testing.T) {
	start, err := load(t, "a.yaml", Template(), "")
	if err != nil {
		t.Fatal(err)
	}
	for change, want := range map[string]string{
		"--log-level=debug --gateway":         "",
		"--log-level=debug --data-dir=other":  "data-dir",
		"--tls-cert=c --tls-key=k --tls-ca=a": "tls-cert",
	} {
		changed, err := load(t, "a.yaml", Template(), change)
		if err != nil {
			t.Fatal(err)
		}
		got := strings.Join(changed.NeedRestart(start), ",")
		if got != want {
			t.Errorf("%s needs a restart for %q, want %q", change, got, want)
		}
	}
}
