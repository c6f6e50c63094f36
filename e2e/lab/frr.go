package lab

// StartFRR runs zebra and one more of FRR's daemons, such as bgpd, with a configuration.
func (w *Workload) StartFRR(daemon, configuration string) *Process {
	w.lab.t.Helper()
	w.lab.Run("test", "-x", "/usr/lib/frr/"+daemon)
	// FRR's places are fixed, so each instance gets mounts of its own. All of it ends with its first process.
	const script = `set -e
mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /var/tmp; install -d -o frr -g frr /run/frr
printf '%s\n' "$2" >/run/frr/own.conf; : >/run/frr/zebra.conf
/usr/lib/frr/zebra -f /run/frr/zebra.conf -P 0 -d
"/usr/lib/frr/$1" -f /run/frr/own.conf -P 0 --log stdout &
wait`
	return w.start(w.lab.Dir+"/"+w.Name+"-frr.log", nil, "unshare", "--mount", "--pid", "--kill-child", "sh", "-c", script, "sh", daemon,
		configuration)
}
