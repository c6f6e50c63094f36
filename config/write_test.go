package config

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func TestAWrittenFileReadsTheSame(t *testing.T) {
	for _, name := range []string{"a", "007", "1e3", "no", "true", "null"} {
		values := Values{
			"name": {name}, "role": {"db", "node"}, "gateway": {"true"}, "sb": {"ssl:[2001:db8::1]:6642", "ssl:192.0.2.1:6642"},
			"node-labels": {"rack=#1: x"}, "conntrack-per-core": {"0"}, "backup-interval": {"30m"}, "data-dir": {"/a b/c"},
		}
		path := filepath.Join(t.TempDir(), "kiln.yaml")
		if err := os.WriteFile(path, []byte(values.File("A heading.")), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadFile(path); err != nil || !reflect.DeepEqual(got, values) {
			t.Errorf("got %v, %v from:\n%s", got, err, values.File(""))
		}
	}
}
