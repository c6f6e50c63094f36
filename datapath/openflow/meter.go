package openflow

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// MeterID is the number of a meter.
type MeterID uint32

// Band is a rate, above which a meter drops. A burst of zero is the switch's choice.
type Band struct{ Rate, Burst uint32 }

// Meter limits a rate. Equal meters compare equal.
type Meter struct {
	flags uint16
	bands string
}

// Limit returns a meter that counts packets a second, or else kilobits.
func Limit(countPackets bool, bands ...Band) Meter {
	const kilobits, packets, burst, statistics, drop = 1, 2, 4, 8, 1
	m := Meter{flags: kilobits | statistics}
	if countPackets {
		m.flags = packets | statistics
	}
	if slices.ContainsFunc(bands, func(b Band) bool { return b.Burst != 0 }) {
		m.flags |= burst
	}
	for _, b := range bands {
		m.bands += string(append32(append16(nil, drop, 16), b.Rate, b.Burst, 0))
	}
	return m
}

// SetMeter makes a meter. The zero Meter removes it.
func (t *Tables) SetMeter(id MeterID, meter Meter) {
	if _, dirty := t.heldMeters[id]; !dirty {
		t.heldMeters[id] = t.meters[id]
		if _, refused := t.refusedMeters[id]; refused {
			t.heldMeters[id] = Meter{}
		}
	}
	t.meters[id] = meter
	if meter == (Meter{}) {
		delete(t.meters, id)
	}
	forgive(t.reporter, t.refusedMeters, id)
}

const addMeter, modifyMeter, deleteMeter = 0, 1, 2

func newMeterMod(command int, id MeterID, m Meter) message {
	return append(append32(append16(newMessage(meterMod), command, int(m.flags)), uint32(id)), m.bands...)
}

// putMeters comes before the flows, as a bundle cannot hold meters.
func (t *Tables) putMeters(c *Conn) error {
	for id, held := range t.heldMeters {
		wanted, ok := t.meters[id]
		if !ok || wanted == held {
			continue
		}
		command := modifyMeter
		if held == (Meter{}) {
			command = addMeter
		}
		if _, err := c.request(newMeterMod(command, id, wanted)); errors.As(err, new(Error)) {
			t.refusedMeters[id] = t.report(fmt.Sprintf("OpenFlow meter %d", id), err)
		} else if err != nil {
			return fmt.Errorf("change the bridge's meters: %w", err)
		} else {
			t.heldMeters[id] = wanted
		}
	}
	return nil
}

// removeMeters comes after the flows, as a meter takes its flows with it.
func (t *Tables) removeMeters(c *Conn) error {
	for id := range t.heldMeters {
		if _, wanted := t.meters[id]; wanted {
			continue
		}
		if _, err := c.request(newMeterMod(deleteMeter, id, Meter{})); err != nil {
			return fmt.Errorf("remove a meter: %w", err)
		}
	}
	return nil
}

func (t *Tables) adoptMeters(c *Conn) error {
	const allMeters, bandsAt = 0xffffffff, 8
	for id := range t.meters {
		forgive(t.reporter, t.refusedMeters, id)
		t.heldMeters[id] = Meter{}
	}
	return eachRecord(c, append32(newMultipart(meterDescriptions), allMeters, 0), bandsAt, func(b []byte) {
		t.heldMeters[MeterID(binary.BigEndian.Uint32(b[4:]))] = Meter{binary.BigEndian.Uint16(b[2:]), string(b[bandsAt:])}
	})
}
