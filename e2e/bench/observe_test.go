package bench

import (
	"fmt"
	"net"
	"net/netip"
	"time"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

const observing = "observe"

var observeScopes = []string{"off", "drops", "all"}

// The figures, each for one value of the setting observe.
const (
	connectTime = "a connection to a Service, median, µs"
	connectCPU  = "CPU of kiln and ovs-vswitchd for each connection, µs"
	repeatCPU   = "their CPU for each packet of a dropped flood to one port, µs"
	scanCPU     = "the same for a flood to ever new ports, µs"
)

// measureObserving runs the same traffic on one host under each value of the setting.
func measureObserving(r run) {
	const connections, packets = 2000, 20_000
	manifest := fixture.Object("NetworkPolicy", "default/web",
		"podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {matchLabels: {app: client}}}]}]") +
		fixture.Object("Service", "default/web", "clusterIP: 10.96.0.80, selector: {app: web}, ports: [{port: 80}]")
	h := r.lab.Cluster(manifest, "solo")[0]
	web, client, stranger := h.Pod("default/web", "web", ""), h.Pod("default/client", "client", ""), h.Pod("default/stranger", "odd", "")
	web.Serve(80)
	for _, scope := range observeScopes {
		h.Agent.Stop()
		h.StartKiln("--config", h.Path("kiln.yaml"), "--observe="+scope)
		h.AwaitReady()
		client.Hears("tcp 10.96.0.80:80", "web sees "+client.IPs()[0].String())
		stranger.Hears("tcp 10.96.0.80:80", "silence")
		spend := func(name string, count int, work func()) {
			before := cpuTime(h.Agent) + cpuTime(h.VSwitchd)
			work()
			r.record(scope+": "+name, 1000*milliseconds(cpuTime(h.Agent)+cpuTime(h.VSwitchd)-before)/float64(count))
		}
		spend(connectCPU, connections, func() {
			r.record(scope+": "+connectTime, 1000*milliseconds(quantile(r.connectOften(client, connections), 0.5)))
		})
		spend(repeatCPU, packets, func() { r.sendPaced(stranger, web.IPs()[0], packets, 1) })
		spend(scanCPU, packets, func() { r.sendPaced(stranger, web.IPs()[0], packets, packets) })
	}
}

func (r run) connectOften(client *lab.Workload, count int) (times []time.Duration) {
	r.lab.Check(client.Do(func() error {
		for range count {
			began := time.Now()
			conn, err := net.DialTimeout("tcp", "10.96.0.80:80", time.Minute)
			if err != nil {
				return err
			}
			times = append(times, time.Since(began))
			conn.Close()
		}
		return nil
	}))
	return times
}

// sendPaced sends 5,000 datagrams a second, to some ports in turn.
func (r run) sendPaced(from *lab.Workload, to netip.Addr, count, ports int) {
	const batch, pace = 50, 10 * time.Millisecond
	ticker := time.NewTicker(pace)
	defer ticker.Stop()
	r.lab.Check(from.Do(func() error {
		socket, err := net.ListenUDP("udp4", nil)
		if err != nil {
			return err
		}
		defer socket.Close()
		for i := 0; i < count && err == nil; i++ {
			if i%batch == 0 {
				<-ticker.C
			}
			_, err = socket.WriteToUDPAddrPort([]byte("x"), netip.AddrPortFrom(to, uint16(1000+i%ports)))
		}
		return err
	}))
}

func (f figures) printObserving() {
	fmt.Print("\n| with `observe` set to | off | drops | all |\n| --- | --- | --- | --- |\n")
	for _, name := range []string{connectTime, connectCPU, repeatCPU, scanCPU} {
		fmt.Printf("| %s |", name)
		for _, scope := range observeScopes {
			fmt.Printf(" %s |", number(f[keyOf(observing, kiln, scope+": "+name)]))
		}
		fmt.Println()
	}
}
