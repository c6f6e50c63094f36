package host

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/vishvananda/netlink"
)

// namespacePlaces are where runtimes keep their network namespaces. The last is for a runtime with mounts of its own.
var namespacePlaces = []string{"/run/netns/*", "/run/docker/netns/*", "/proc/[0-9]*/ns/net"}

// OpenPeerNamespace opens the network namespace that has the other end of a veth. The hint may be the name of an earlier result.
func OpenPeerNamespace(veth, hint string) (*os.File, error) {
	link, err := netlink.LinkByName(veth)
	if err != nil {
		return nil, err
	}
	id := link.Attrs().NetNsID
	if id < 0 {
		return nil, fmt.Errorf("%s has no end in another network namespace", veth)
	}
	if namespace, isPeer := openIfNamespace(hint, id); isPeer {
		return namespace, nil
	}
	for _, place := range namespacePlaces {
		paths, _ := filepath.Glob(place)
		for _, path := range paths {
			if namespace, isPeer := openIfNamespace(path, id); isPeer {
				return namespace, nil
			}
		}
	}
	return nil, fmt.Errorf("the network namespace behind %s is not in /run/netns", veth)
}

func openIfNamespace(path string, id int) (*os.File, bool) {
	file, err := os.Open(path)
	if err != nil {
		return nil, false
	}
	own, err := netlink.GetNetNsIdByFd(int(file.Fd()))
	if err != nil || own != id {
		file.Close()
		return nil, false
	}
	return file, true
}
