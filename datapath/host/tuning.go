package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// Sysctls is the directory of the network's settings.
const Sysctls = "/proc/sys/net"

// GrowConnectionTable raises the limits of the kernel's connection tracker, and lowers none.
// They are the whole machine's, so it does nothing in a network namespace other than the first.
func GrowConnectionTable(sysctls string, size int) (failures error) {
	// Only the first namespace has this setting.
	_, err := os.Stat(filepath.Join(sysctls, "core/netdev_max_backlog"))
	if err != nil {
		return nil
	}
	const entriesPerBucket, closeWaitSeconds = 4, 3600
	return errors.Join(
		raise(sysctls, "nf_conntrack_max", size),
		raise(sysctls, "nf_conntrack_buckets", size/entriesPerBucket),
		// A server may answer long after its client has closed one half, and the translation must still be there.
		raise(sysctls, "nf_conntrack_tcp_timeout_close_wait", closeWaitSeconds))
}

func raise(sysctls, name string, least int) error {
	path := filepath.Join(sysctls, "netfilter", name)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var present int
	_, err = fmt.Sscan(string(text), &present)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	// A size of zero has no limit.
	if present == 0 || present >= least {
		return nil
	}
	return os.WriteFile(path, []byte(strconv.Itoa(least)), 0)
}
