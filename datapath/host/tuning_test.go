package host

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestTheConnectionTableOnlyGrowsAndOnlyInTheFirstNamespace(t *testing.T) {
	names := [3]string{"nf_conntrack_max", "nf_conntrack_buckets", "nf_conntrack_tcp_timeout_close_wait"}
	for _, c := range []struct {
		isFirst       bool
		before, after [3]string
	}{
		{true, [3]string{"65536", "16384", "60"}, [3]string{"262144", "65536", "3600"}},
		{true, [3]string{"1000000", "262144", "7200"}, [3]string{"1000000", "262144", "7200"}},
		{true, [3]string{"0", "65536", "60"}, [3]string{"0", "65536", "3600"}},
		{false, [3]string{"65536", "16384", "60"}, [3]string{"65536", "16384", "60"}},
	} {
		dir := t.TempDir()
		err := errors.Join(os.Mkdir(dir+"/core", 0o755), os.Mkdir(dir+"/netfilter", 0o755))
		if c.isFirst {
			err = errors.Join(err, os.WriteFile(dir+"/core/netdev_max_backlog", nil, 0o644))
		}
		for i, name := range names {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, "netfilter", name), []byte(c.before[i]+"\n"), 0o644))
		}
		err = errors.Join(err, GrowConnectionTable(dir, 262144))
		if err != nil {
			t.Fatal(err)
		}
		for i, name := range names {
			got := readLine(dir, "netfilter", name)
			if got != c.after[i] {
				t.Errorf("%s goes from %s to %s, not to %s", name, c.before[i], got, c.after[i])
			}
		}
	}
}
