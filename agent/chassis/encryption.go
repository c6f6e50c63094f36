package chassis

import (
	"kiln/datapath/wireguard"
	"kiln/ovsdb/sb"
)

// Options of NB_Global, which any northd copies to SB_Global.
const (
	// EncryptionOption is true or false. Without it, each host stays as it is.
	EncryptionOption = "kiln-encryption"
	// KeyGenerationOption is a number. Each host makes a new key when it changes.
	KeyGenerationOption = "kiln-key-generation"
)

// EncryptionKey, in a Chassis row's other_config, holds its wireguard.Announcement.
const EncryptionKey = "kiln-encryption"

// EncryptionOf returns what a chassis has announced.
func EncryptionOf(c sb.Chassis) wireguard.Announcement {
	return wireguard.ParseAnnouncement(c.OtherConfig().Get(EncryptionKey))
}
