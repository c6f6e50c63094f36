package manifest

import (
	"fmt"

	"kiln/ovsdb/quota"
)

// These bound the memory that manifests can take. docs/security.md states them.
const (
	// maxDepth ends a loop of symbolic links.
	maxDepth = 8

	mib               = 1 << 20
	maxFileBytes      = 16 * mib
	maxDirectoryBytes = 32 * mib
	// objectMemory is what one object may cost, in a process with all roles.
	objectMemory = 128 << 10
	// maxValues is for one object, which is as much as the YAML library is given at a time.
	maxValues = 500_000
	// maxAliasBytes is what the aliases of one file may stand for.
	maxAliasBytes = 4 * mib
	maxNesting    = 100
	// maxFaults is how many are reported of one file.
	maxFaults = 100
)

var maxObjects = min(20_000, quota.Memory()/objectMemory)

var (
	errFileSize      = fmt.Errorf("it is larger than the limit of %d MiB for a manifest: split it", maxFileBytes/mib)
	errDirectorySize = fmt.Errorf("with it the manifests are larger than the limit of %d MiB for a directory", maxDirectoryBytes/mib)
	errObjects       = fmt.Errorf("with it the manifests pass the limit of %d objects for a directory", maxObjects)
	errValues        = fmt.Errorf("this document passes the limit of %d values for one object", maxValues)
	errAliases       = fmt.Errorf("its aliases stand for more than the limit of %d MiB for a file", maxAliasBytes/mib)
	errNesting       = fmt.Errorf("this document is nested deeper than the limit of %d levels", maxNesting)
)

// countValues counts the marks that begin a value or a pair in YAML and JSON, without parsing.
func countValues(text []byte) (count int) {
	for i, c := range text {
		switch c {
		case ',', '[', '{':
			count++
		case '-', '?', ':':
			// Any byte beyond ASCII may begin one of YAML's further line breaks.
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~' {
				count++
			}
		}
	}
	return count
}
