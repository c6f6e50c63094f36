package lab

import "fmt"

// Unplug ends a host as a power cut does: its links go silent first, so no peer sees a connection close.
func (h *Host) Unplug() {
	h.lab.t.Helper()
	h.lab.fabric.IP(fmt.Sprintf("link set m%d nomaster", h.number), fmt.Sprintf("link set u%d nomaster", h.number))
	h.Agent.Kill()
}
