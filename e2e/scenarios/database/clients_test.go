package database

import (
	"os/exec"
	"testing"

	"github.com/go-logr/logr"
	libovsdb "github.com/ovn-org/libovsdb/client"
	"github.com/ovn-org/libovsdb/model"
	wire "github.com/ovn-org/libovsdb/ovsdb"

	"kiln/e2e/eventually"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/e2e/stock"
	"kiln/ovsdb/nb"
)

// Debian's own Python is the one that has its packages.
const python = "/usr/bin/python3"

func TestNeutronsAndKubeOVNsClientsFindTheLeader(t *testing.T) {
	t.Parallel()
	if exec.Command(python, "-c", "import ovsdbapp").Run() != nil {
		stock.Missing(t, "python3-ovsdbapp is not installed", "sudo make test")
	}
	l := lab.New(t)
	leader, followers := lab.Leader(l.Members([]string{"a", "b", "c"})...)
	hosts := append(followers, leader)
	fixture.ExpectText(t, l.Run(python, "testdata/neutron.py", lab.Sockets(fixture.NBSocket, hosts...)),
		"True [('kept', ['02:00:00:00:00:01 10.0.0.1'])]")

	type logicalSwitch struct {
		UUID string `ovsdb:"_uuid"`
		Name string `ovsdb:"name"`
	}
	tables, err := model.NewClientDBModel(nb.Name, map[string]model.Model{"Logical_Switch": &logicalSwitch{}})
	l.Check(err)
	options := []libovsdb.Option{libovsdb.WithLeaderOnly(true), libovsdb.WithLogger(new(logr.Discard()))}
	for _, h := range hosts {
		options = append(options, libovsdb.WithEndpoint(lab.Sockets(fixture.NBSocket, h)))
	}
	c, err := libovsdb.NewOVSDBClient(tables, options...)
	l.Check(err)
	l.Check(c.Connect(t.Context()))
	defer c.Close()
	_, err = c.Monitor(t.Context(),
		&libovsdb.Monitor{Method: wire.ConditionalMonitorSinceRPC, LastTransactionID: "00000000-0000-0000-0000-000000000000",
			Tables: []libovsdb.TableMonitor{{Table: "Logical_Switch", Fields: []string{"name"}}}})
	l.Check(err)
	ops, err := c.Create(&logicalSwitch{UUID: "named", Name: "go"})
	l.Check(err)
	results, err := c.Transact(t.Context(), ops...)
	l.Check(err)
	_, err = wire.CheckOperationResults(results, ops)
	l.Check(err)
	eventually.True(t, "libovsdb's cache has both switches", func() bool { return c.Cache().Table("Logical_Switch").Len() == 2 })
	fixture.ExpectText(t, c.CurrentEndpoint(), leader.Path(fixture.NBSocket))
}
