package host

import (
	"bufio"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
)

// PrivilegedListeners returns the TCP ports below 1024 at which programs listen, other than on loopback.
func PrivilegedListeners() (ports []uint16, _ error) {
	for _, path := range []string{"/proc/self/net/tcp", "/proc/self/net/tcp6"} {
		found, err := listenersIn(path)
		// A kernel without IPv6 lacks the second.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		ports = append(ports, found...)
	}
	slices.Sort(ports)
	return slices.Compact(ports), nil
}

// listenersIn stops at the first connection. Those come last, and a library would read what may be a million.
func listenersIn(path string) (ports []uint16, _ error) {
	const listening, firstUnprivileged = "0A", 1024
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Scan() // the heading
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) < 4 || fields[3] != listening {
			break
		}
		address, digits, _ := strings.Cut(fields[1], ":")
		port, _ := strconv.ParseUint(digits, 16, 16)
		// Each word of an address is in little-endian order.
		isLoopback := len(address) == 8 && strings.HasSuffix(address, "7F") || address == "00000000000000000000000001000000"
		if port < firstUnprivileged && !isLoopback {
			ports = append(ports, uint16(port))
		}
	}
	return ports, lines.Err()
}
