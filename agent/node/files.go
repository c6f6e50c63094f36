package node

import "kiln/agent/node/encryption"

// ProbesFile is where the prober remembers the hosts that have answered.
const ProbesFile = "probes.json"

// Files are all that the role keeps in the data directory.
var Files = []string{"system-id", "node.db", keptFile, ProbesFile, encryption.File}
