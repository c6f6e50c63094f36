package attach

import (
	"bytes"
	"cmp"
	"os"
	"regexp"

	"kiln/agent/chassis"
	"kiln/ovsdb/vswitch"
)

var vethName = regexp.MustCompile(`^kiln[0-9a-f]{11}$`)

// IsPlugName reports whether an interface is named as the host's end of an attachment.
func IsPlugName(name string) bool { return vethName.MatchString(name) }

// IsMirrorSink reports whether an interface is as planMirror makes it.
func IsMirrorSink(i vswitch.Interface) bool {
	return i.Name == chassis.MirrorPort && i.Type == "internal" && i.MTU == mirrorMTU
}

// WorkloadAt returns the Pod behind an interface, or else its logical port, if it has one.
func WorkloadAt(i vswitch.Interface) string {
	return cmp.Or(i.ExternalIDs[podKey], i.ExternalIDs[portNameKey])
}

// Files returns those that have been installed, in the order in which to remove them.
func (in Installation) Files() (paths []string) {
	i := installer{Installation: in}
	i.ConfFile = cmp.Or(i.ConfFile, "01"+conflistSuffix)
	paths = i.staleConfigurations()
	conflist, _ := os.ReadFile(i.configuration())
	if bytes.Contains(conflist, []byte(`"type": "kiln"`)) {
		paths = append(paths, i.configuration())
	}
	// Kube-OVN's own plugin is no link.
	for _, link := range []string{i.alias(), i.loopback()} {
		target, _ := os.Readlink(link)
		if target == "kiln" {
			paths = append(paths, link)
		}
	}
	info, err := os.Lstat(i.plugin())
	if err == nil && info.Mode().IsRegular() {
		paths = append(paths, i.plugin())
	}
	return paths
}
