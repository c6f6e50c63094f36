package openflow

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// MapTunnelOption returns the field of a Geneve option of four bytes, and maps
// the option to a free one if it has none yet.
func (c *Conn) MapTunnelOption(class uint16, kind uint8) (Field, error) {
	const mappingsAt, mappingSize, size = 32, 8, 4
	replies, err := c.request(newVendorMessage(optionTableQuery))
	if err != nil {
		return 0, err
	}
	if len(replies) != 1 || len(replies[0]) < mappingsAt {
		return 0, errMalformed
	}
	var used uint64
	for b := replies[0][mappingsAt:]; len(b) >= mappingSize; b = b[mappingSize:] {
		index := int(binary.BigEndian.Uint16(b[4:])) & 63
		used |= 1 << index
		if binary.BigEndian.Uint16(b) == class && b[2] == kind && b[3] == size {
			return TunnelOption(index), nil
		}
	}
	free := bits.TrailingZeros64(^used)
	add := append16(newVendorMessage(optionTableMod), 0, 0, 0, 0, int(class), int(kind)<<8|size, free, 0)
	if _, err := c.request(add); err != nil {
		return 0, fmt.Errorf("map the Geneve option: %w", err)
	}
	return TunnelOption(free), nil
}
