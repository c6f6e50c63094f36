// Package quota shares the memory and the descriptors of the process among its
// peers, so that none of them can use up what the others need.
package quota

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Memory returns how many bytes the process may use: the least of what the
// machine has, its control groups allow and its resource limits allow.
var Memory = sync.OnceValue(func() int {
	least := min(resourceLimit(unix.RLIMIT_AS), resourceLimit(unix.RLIMIT_DATA))
	var machine unix.Sysinfo_t
	if unix.Sysinfo(&machine) == nil {
		least = min(least, int(machine.Totalram)*int(machine.Unit))
	}
	groups, _ := os.ReadFile("/proc/self/cgroup") // without it there are none
	return min(least, groupLimit("/sys/fs/cgroup", string(groups)))
})

func resourceLimit(resource int) int {
	var limit unix.Rlimit
	if unix.Getrlimit(resource, &limit) != nil {
		return math.MaxInt
	}
	return int(min(limit.Cur, math.MaxInt))
}

// groupLimit returns the least limit of the process's control groups and their parents, of either version.
func groupLimit(root, groups string) int {
	least := math.MaxInt
	for line := range strings.Lines(groups) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		file, isMemory := limitFiles[controller]
		for more := isMemory; more; group = filepath.Dir(group) {
			text, _ := os.ReadFile(filepath.Join(root, controller, group, file))
			limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
			if err == nil {
				least = min(least, limit)
			}
			more = len(group) > 1
		}
	}
	return least
}

var limitFiles = map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}

// Size returns a number of bytes as the manual writes it.
func Size(bytes int) string {
	if bytes < 1<<20 {
		return strconv.Itoa(bytes>>10) + " KiB"
	}
	return strconv.Itoa(bytes>>20) + " MiB"
}
