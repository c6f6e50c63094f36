package lab

import (
	"fmt"
	"os"
	"path/filepath"
)

// A System is a host's own /etc, /usr, /run and system bus, with the programs of e2e/setup/host-programs.
// What they write goes with the lab.
type System struct {
	host *Host
	bus  *Process
}

// HostPrograms returns where those are unpacked.
func HostPrograms() string {
	cache, _ := os.UserCacheDir()
	return filepath.Join(cache, "kiln-host-programs/root")
}

const systemScript = `
for dir in /run /var/lib /var/log; do mount -t tmpfs tmpfs $dir; done
mount -t sysfs -o ro sysfs /sys
for dir in etc usr; do
  mkdir /run/$dir.upper /run/$dir.work
  mount -t overlay -o "lowerdir=$0/$dir:/$dir,upperdir=/run/$dir.upper,workdir=/run/$dir.work" overlay /$dir
done
rm -rf /usr/share/dbus-1/system-services
cp /usr/share/ufw/ufw.conf /usr/share/ufw/iptables/*.rules /etc/ufw
mkdir /run/dbus
exec dbus-daemon --system --nofork --nopidfile --nosyslog`

// System starts one.
func (h *Host) System() *System {
	h.lab.t.Helper()
	bus := h.start(h.Path("dbus.log"), nil, "unshare", "--mount", "--uts", "--propagation=private",
		"sh", "-ec", systemScript, HostPrograms())
	// Until this file is there, a command might still find the machine's own directories.
	h.lab.Await(func() error {
		_, err := os.Stat(fmt.Sprintf("/proc/%d/root/run/usr.upper", bus.PID()))
		if err == nil {
			_, err = os.Stat(fmt.Sprintf("/proc/%d/root/run/dbus/system_bus_socket", bus.PID()))
		}
		return err
	})
	return &System{host: h, bus: bus}
}

func (s *System) enter(script string) []string {
	return []string{"--target", fmt.Sprint(s.bus.PID()), "--mount", "--uts", "--net", "sh", "-ec", script}
}

// Try runs a shell script.
func (s *System) Try(script string) (string, error) {
	return s.host.lab.Try("", nil, "nsenter", s.enter(script)...)
}

// Run is Try for a script that must succeed.
func (s *System) Run(script string) string {
	s.host.lab.t.Helper()
	out, err := s.Try(script)
	s.host.lab.Check(err)
	return out
}

// Start starts a daemon, with its log in name.log.
func (s *System) Start(name, command string) *Process {
	s.host.lab.t.Helper()
	return s.host.start(s.host.Path(name+".log"), nil, "nsenter", s.enter("exec "+command)...)
}

// Shell runs a script in the namespace, with the machine's own files.
func (n *Namespace) Shell(script string) string {
	n.lab.t.Helper()
	return n.lab.Run("nsenter", "--net="+n.Path(), "sh", "-ec", script)
}
