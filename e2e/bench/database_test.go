package bench

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"kiln/e2e/lab"
	"kiln/e2e/workload"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// together runs work n times at once, and returns how long the last took.
func (r run) together(n int, work func(i int) error) time.Duration {
	var workers sync.WaitGroup
	failures, start := make([]error, n), time.Now()
	for i := range n {
		workers.Go(func() { failures[i] = work(i) })
	}
	workers.Wait()
	r.lab.Check(errors.Join(failures...))
	return time.Since(start)
}

// cluster starts three members. Stock has its default election timer, its best for an outage.
func (r run) cluster() (members []*server) {
	names := []string{"a", "b", "c"}
	if r.stack == kiln {
		for _, h := range r.lab.Members(names) {
			members = append(members, &server{h, []*lab.Process{h.Agent}})
		}
		return members
	}
	for _, name := range names {
		s := &server{Host: r.lab.Host(name)}
		members = append(members, s)
		r.createStock(s.Host, members[0].Host, time.Second)
		r.startStock(s)
		s.Stock("ovsdb-client wait unix:%s %s connected", s.Path(northSocket), nb.Name)
	}
	return members
}

func (r run) leaderOf(members []*server) (at int) {
	r.lab.Await(func() error {
		at = slices.IndexFunc(members, func(s *server) bool {
			status, _ := s.TryStock("ovs-appctl -t %s cluster/status %s", s.Path("ovnnb_db.ctl"), nb.Name)
			return strings.Contains(status, "Role: leader")
		})
		if at < 0 {
			return errors.New("there is no leader")
		}
		return nil
	})
	return at
}

func measureCluster(r run) {
	members := r.cluster()
	socket := members[r.leaderOf(members)].Path(northSocket)
	term := termOf(members[0])
	var times []time.Duration
	for c := r.raw(socket, 4096); len(times) < 2000; {
		took, err := c.insert(fmt.Sprint("one", len(times)))
		r.lab.Check(err)
		times = append(times, took)
	}
	r.record(oneWriter, milliseconds(quantile(times, 0.5)))

	var writes atomic.Int64
	end := time.Now().Add(5 * time.Second)
	took := r.together(32, func(int) (err error) {
		for c := r.raw(socket, 4096); err == nil && time.Now().Before(end); {
			_, err = c.insert(fmt.Sprint("many", writes.Add(1)))
		}
		return err
	})
	r.record(manyWriters, float64(writes.Load())/took.Seconds())
	r.record(falseElections, termOf(members[0])-term)
}

// monitorOf returns the request of a chassis with no ports. Like ovn-controller's, it has
// conditions of its own.
func monitorOf(node int) string {
	return fmt.Sprintf(
		`"OVN_Southbound","m",{"SB_Global":[{}],"Chassis":[{}],"Encap":[{}],"Chassis_Private":[{"where":[["name","==",%q]]}],`+
			`"Port_Binding":[{"where":[["logical_port","==","host-%[1]s"]]}],"Logical_Flow":[{"where":[false]}],`+
			`"Multicast_Group":[{"where":[false]}]},"00000000-0000-0000-0000-000000000000"`,
		workload.NodeName(node))
}

func measureFanOut(r run) {
	s := &server{Host: r.lab.Host("central")}
	r.start(s, false)
	r.connect(s.Path(southSocket), sb.Name, "Meter").must(ovsdb.Insert("SB_Global", ovsdb.NewUUID()))
	clients, writer := make([]*rawClient, 1000), r.raw(s.Path(southSocket), 4096)
	for i := range clients {
		clients[i] = r.raw(s.Path(southSocket), 1024)
		r.lab.Check(clients[i].ask("monitor_cond_since", monitorOf(i)))
	}
	var times []time.Duration
	for round := range 50 {
		key, start := fmt.Sprintf("round %d.", round), time.Now()
		_, err := writer.write(sb.Name, "SB_Global", key)
		r.lab.Check(err)
		for _, c := range clients {
			_, err := c.until(key)
			r.lab.Check(err)
		}
		times = append(times, time.Since(start))
	}
	r.record(fanOut, milliseconds(quantile(times, 0.5)))
}

// worstWrite writes to the Southbound every 5 ms for as long as something lasts.
func (p *pipeline) worstWrite(during func()) (worst time.Duration) {
	c, done := p.raw(p.central.Path(southSocket), 4096), make(chan struct{})
	var writer sync.WaitGroup
	defer writer.Wait()
	defer close(done)
	writer.Go(func() {
		for {
			took, err := c.write(sb.Name, "SB_Global", time.Now().String())
			worst = max(worst, took)
			if err != nil {
				p.Error(err)
				return
			}
			select {
			case <-time.After(5 * time.Millisecond):
			case <-done:
				return
			}
		}
	})
	during()
	return worst
}

// measureLoad has only the database run, on the Southbound that northd has left.
func (p *pipeline) measureLoad() {
	p.node.Agent.Kill()
	var tables []string
	// Each release has its own tables.
	for _, table := range strings.Fields(p.central.Stock("ovsdb-client --no-headings list-tables unix:%s %s", p.central.Path(southSocket),
		sb.Name)) {
		if table != "SB_Global" {
			tables = append(tables, fmt.Sprintf("%q:[{}]", table))
		}
	}
	const fetchers = 50
	var took time.Duration
	worst := p.worstWrite(func() {
		took = p.together(fetchers, func(int) error {
			c := p.raw(p.central.Path(southSocket), 1<<18)
			defer c.Close()
			err := c.ask("monitor_cond_since",
				`"OVN_Southbound","m",{`+strings.Join(tables, ",")+`},"00000000-0000-0000-0000-000000000000"`)
			if err == nil && c.received < 1<<20 {
				err = fmt.Errorf("the Southbound has only %d bytes", c.received)
			}
			return err
		})
	})
	p.record(fetchTime, took.Seconds())
	p.record(fetchStall, milliseconds(worst))
	p.record(snapshotStall, milliseconds(p.worstWrite(func() {
		p.central.Stock("ovs-appctl -t %s ovsdb-server/compact", p.central.Path("ovnsb_db.ctl"))
	})))
}

// connectChassis has a client for each other chassis take in what it monitors, until the function is called.
func (p *pipeline) connectChassis(size workload.Size) (disconnect func()) {
	var readers sync.WaitGroup
	var conns []net.Conn
	for node := 1; node < int(size); node++ {
		conn := p.dial(p.central.Path(southSocket))
		p.lab.Check((&rawClient{ReadWriteCloser: conn, buffer: make([]byte, 1<<16)}).ask("monitor_cond_since", monitorOf(node)))
		readers.Go(func() { _, _ = io.Copy(io.Discard, conn) })
		conns = append(conns, conn)
	}
	return func() {
		for _, conn := range conns {
			conn.Close()
		}
		readers.Wait()
	}
}

// measureBump connects a simulated agent for each other chassis. Like a real one, it follows
// SB_Global, the chassis and its own Chassis_Private row, and answers nb_cfg there.
func (p *pipeline) measureBump(size workload.Size) {
	agents, south, t := make([]*rawClient, size-1), p.openSouth("SB_Global"), sb.ChassisPrivateTable
	var ops []ovsdb.Op
	for node := 1; node < int(size); node++ {
		ops = append(ops, ovsdb.Insert(t.Table.Name, ovsdb.NewUUID(), t.Name.Is(workload.NodeName(node)),
			t.Chassis.Is(workload.ChassisID(node))))
	}
	south.must(ops...)
	for i := range agents {
		agents[i] = p.raw(p.central.Path(southSocket), 1<<14)
		p.lab.Check(agents[i].ask("monitor_cond_since", monitorOf(i+1)))
		agents[i].received = 0
	}
	next := global(p.north.View().Data).NBCfg() + 1
	took := p.together(len(agents)+1, func(i int) error {
		if i == len(agents) {
			p.sync(nb.NBGlobal.HVCfg)
			return nil
		}
		if _, err := agents[i].until(fmt.Sprintf(`"nb_cfg":%d`, next)); err != nil {
			return err
		}
		err := agents[i].send("transact",
			fmt.Sprintf(`"OVN_Southbound",{"op":"update","table":"Chassis_Private","where":[["name","==",%q]],"row":{"nb_cfg":%d}}`,
				workload.NodeName(i+1), next))
		if err == nil {
			_, err = agents[i].until(`"count"`)
		}
		return err
	})
	received := 0
	for _, a := range agents {
		p.lab.Check(a.ask("list_dbs", ""))
		received += a.received
	}
	p.record(bumpTime, milliseconds(took))
	p.record(bumpTraffic, float64(received)/float64(len(agents)))
}
