package lab

import "os"

// StartKeepalived runs VRRP with a configuration.
func (w *Workload) StartKeepalived(configuration string) *Process {
	w.lab.t.Helper()
	path := w.lab.Dir + "/" + w.Name + "-keepalived"
	w.lab.Check(os.WriteFile(path+".conf", []byte(configuration), 0o600))
	return w.start(path+".log", nil, "keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp", "--dont-respawn",
		"--use-file", path+".conf", "--pid", path+".pid", "--vrrp_pid", path+"-vrrp.pid")
}
