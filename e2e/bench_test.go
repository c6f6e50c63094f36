package e2e_test

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"kiln/e2e/eventually"
	"kiln/e2e/lab"
	"kiln/ovsdb"
	"kiln/ovsdb/client"
	"kiln/ovsdb/nb"
)

// A crowd is one routed switch with many ports, and one chassis that has it.
type crowd struct {
	b        *testing.B
	conn     ovsdb.Conn
	wake     chan struct{}
	onSwitch ovsdb.UUID
	ports    int
}

func newCrowd(b *testing.B, ports int) *crowd {
	l := lab.New(b)
	central := l.Central(lab.Kiln, lab.Kiln)
	central.NB("ls-add blue")
	central.Route("r", "blue", "10.0.255.254/16", "fd00::ffff/64")
	central.Chassis("hv", lab.Kiln).Plug("blue", "local", "10.0.255.1/16")
	open, err := client.Opener(slog.New(slog.DiscardHandler), nil, "unix:"+central.Path("ovnnb_db.sock"))
	l.Check(err)
	c := &crowd{b: b, wake: make(chan struct{}, 1)}
	c.onSwitch, err = ovsdb.ParseUUID(central.NB("get Logical_Switch blue _uuid"))
	l.Check(err)
	c.conn = open(ovsdb.Subscription{Database: nb.Name, Tables: []string{"NB_Global"}, Wake: c.wake})
	b.Cleanup(c.conn.Close)
	eventually.True(b, "the client is connected", func() bool { return c.conn.View().Current })
	for c.ports < ports {
		c.add(500)
	}
	return c
}

func (c *crowd) global() nb.NBGlobal {
	return slices.Collect(nb.NBGlobalTable.All(c.conn.View().Data))[0]
}

// add returns the time from sending a transaction until hv_cfg says that the
// chassis has its flows.
func (c *crowd) add(ports int) time.Duration {
	next, lsp := c.global().NBCfg()+1, nb.LogicalSwitchPortTable
	ops := []ovsdb.Op{ovsdb.Update("NB_Global", c.global().UUID(), nb.NBGlobalTable.NBCfg.Is(next))}
	for range ports {
		c.ports++
		id, station := ovsdb.NewUUID(), fmt.Sprintf("02:00:00:00:%02x:%02x 10.0.%[1]d.%[2]d fd00::%x", c.ports>>8, c.ports&0xff, c.ports)
		ops = append(ops, ovsdb.Insert(lsp.Table.Name, id, lsp.Name.Is(fmt.Sprint("p", c.ports)), lsp.Addresses.Is(station), lsp.PortSecurity.Is(station)),
			ovsdb.Mutate("Logical_Switch", c.onSwitch, "ports", ovsdb.Datum{}, ovsdb.SetOf(ovsdb.AtomOf(id))))
	}
	start, giveUp := time.Now(), time.After(eventually.Patience)
	if err := c.conn.Transact(c.b.Context(), ops...); err != nil {
		c.b.Fatal(err)
	}
	for c.global().HVCfg() != next {
		select {
		case <-c.wake:
		case <-giveUp:
			c.b.Fatal("the chassis does not report the change")
		}
	}
	return time.Since(start)
}

// BenchmarkAddPort fails if a port costs more than twice as much among 10,000
// as among 1,000. The two sizes take turns, so that they share the machine's moods.
func BenchmarkAddPort(b *testing.B) {
	crowds := []*crowd{newCrowd(b, 1000), newCrowd(b, 10000)}
	var times [2][]time.Duration
	for b.Loop() {
		for i, c := range crowds {
			times[i] = append(times[i], c.add(1))
		}
	}
	quantile := func(i int, q float64) float64 {
		return slices.Sorted(slices.Values(times[i]))[int(q*float64(b.N))].Seconds() * 1000
	}
	for i, size := range []string{"1k", "10k"} {
		b.ReportMetric(quantile(i, 0.5), "ms-median-"+size)
		b.ReportMetric(quantile(i, 0.99), "ms-p99-"+size)
	}
	ratio := quantile(1, 0.5) / quantile(0, 0.5)
	if b.ReportMetric(ratio, "ratio"); ratio > 2 {
		b.Errorf("a port takes %.2f ms among 10,000 and %.2f ms among 1,000", quantile(1, 0.5), quantile(0, 0.5))
	}
}
