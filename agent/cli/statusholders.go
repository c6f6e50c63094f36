package cli

import (
	"cmp"
	"time"

	"kiln/agent/admission"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/agent/overview"
	"kiln/ovsdb"
)

// addHolders completes the lines from the cluster's record of certificates, which every host may read.
func (c *census) addHolders() error {
	open, err := c.opener(cmp.Or(c.settings["objects"], c.settings["sb"]))
	if err != nil {
		return err
	}
	tables := []string{kilndb.HolderTable.Table.Name, kilndb.CentralTable.Table.Name, kilndb.AuthorityTable.Name}
	conn, err := c.await(open, ovsdb.Subscription{Database: kilndb.Name, Tables: tables}, connectPatience)
	if err != nil {
		return err
	}
	data := conn.View().Data
	var holders []overview.Holder
	for row := range kilndb.HolderTable.All(data) {
		holders = append(holders, overview.Holder{
			Name: row.Name(), CertificateEnd: time.UnixMilli(row.Expires()).UTC(),
			IsHost: row.Renews() || row.Token() != "", IsCentral: row.Central(), Lapse: admission.LapseOf(data, row),
		})
	}
	for row := range kilndb.CentralTable.All(data) {
		c.AddMember(row.Name())
	}
	c.AddHolders(holders)
	return nil
}
