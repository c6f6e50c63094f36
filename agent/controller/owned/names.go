package owned

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	"kiln/agent/objects/balance"
	"kiln/datapath/ether"
	"kiln/ovsdb"
)

// HashName returns a name that follows from a spelling. Rows are stored under it, so no spelling may ever change.
func HashName(prefix, spelling string) string {
	id := ovsdb.DeriveUUID([]byte(spelling))
	return fmt.Sprintf("%s%x", prefix, id[:12])
}

// NameFor is HashName for one text.
func NameFor(prefix, text string) string { return HashName(prefix, strconv.Quote(text)) }

// MACOf returns a locally administered address that follows from a name.
func MACOf(name string) ether.MAC {
	sum := sha256.Sum256([]byte(name))
	sum[0] = sum[0]&^1 | 2
	if balance.IsCarrier(ether.MAC(sum[:6])) {
		sum[1]++
	}
	return ether.MAC(sum[:6])
}

func GatewayMAC(subnet string) ether.MAC { return MACOf("gateway of " + subnet) }
