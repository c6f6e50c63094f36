package plan

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-json-experiment/json"

	"kiln/agent/objects/embedded"
	"kiln/agent/reach"
	"kiln/ovsdb"
	"kiln/ovsdb/store"
)

// A Cluster is all that a plan starts from. It goes from the running kiln to a
// command, whose process then bears the work and the memory.
type Cluster struct {
	Settings
	reach.Network
}

type imageHeader struct {
	Settings Settings `json:"settings"`
	// Schemas are those of the objects, the Northbound and the Southbound. An empty one means that it is left out.
	Schemas [3]string `json:"schemas"`
}

const recordSize = 1 << 20

// Write encodes it for this version of kiln.
func (c Cluster) Write(w io.Writer) error {
	all := [...]*ovsdb.Snapshot{nil, c.North, c.South}
	if c.Objects != nil {
		all[0] = embedded.DataOf(c.Objects)
	}
	header := imageHeader{Settings: c.Settings}
	for i, data := range all {
		if data != nil {
			header.Schemas[i] = string(data.Schema().JSON())
		}
	}
	text, err := json.Marshal(header)
	if err != nil {
		return err
	}
	if err := store.WriteFrame(w, text); err != nil {
		return err
	}
	for _, data := range all {
		if err := writeDatabase(w, data); err != nil {
			return err
		}
	}
	return nil
}

func writeDatabase(w io.Writer, data *ovsdb.Snapshot) error {
	if data != nil {
		for record := range data.Records(recordSize) {
			if err := store.WriteFrame(w, record); err != nil {
				return err
			}
		}
	}
	return store.WriteFrame(w, nil)
}

// ReadCluster is the reverse of Write.
func ReadCluster(r io.Reader) (c Cluster, _ error) {
	in := bufio.NewReader(r)
	var header imageHeader
	text, err := store.ReadFrame(in)
	if err == nil {
		err = json.Unmarshal(text, &header)
	}
	var all [3]*ovsdb.Snapshot
	var errs [3]error
	var decoders sync.WaitGroup
	for i := 0; i < len(all) && err == nil; i++ {
		var records [][]byte
		records, err = readRecords(in)
		if header.Schemas[i] != "" {
			decoders.Go(func() { all[i], errs[i] = decode(header.Schemas[i], records) })
		}
	}
	decoders.Wait()
	if err := errors.Join(append(errs[:], err)...); err != nil {
		return c, fmt.Errorf("read the network from the running kiln, which must be of this version: %w", err)
	}
	c.Settings, c.North, c.South = header.Settings, all[1], all[2]
	if all[0] != nil {
		c.Objects = embedded.ViewOf(all[0]).Objects
	}
	return c, nil
}

func readRecords(in *bufio.Reader) (records [][]byte, _ error) {
	for {
		record, err := store.ReadFrame(in)
		if err != nil || len(record) == 0 {
			return records, err
		}
		records = append(records, record)
	}
}

func decode(schemaText string, records [][]byte) (*ovsdb.Snapshot, error) {
	schema, err := ovsdb.ParseSchema([]byte(schemaText))
	if err != nil {
		return nil, err
	}
	data := ovsdb.NewSnapshot(schema)
	for i := 0; i < len(records) && err == nil; i++ {
		data, err = ovsdb.ApplyChange(data, records[i])
	}
	return data, err
}
