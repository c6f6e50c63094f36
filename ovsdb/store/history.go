package store

import "kiln/ovsdb"

// Snapshots share most of their memory, so an old one is charged an estimate of
// what only it keeps alive: the tree nodes that the next commit copied, and the
// rows that it replaced, which are some times larger than their encoding.
const (
	historyBytes    = 32 << 20
	bytesPerVersion = 4 << 10
	bytesPerEncoded = 8
)

// history is the recent versions of a database, always with the latest.
type history struct {
	data  map[ovsdb.UUID]*ovsdb.Snapshot
	order []historyItem // oldest first
	bytes int
}

type historyItem struct {
	txn   ovsdb.UUID
	bytes int
}

func (h *history) at(txn ovsdb.UUID) *ovsdb.Snapshot { return h.data[txn] }

func (h *history) add(v Version, changeSize int) {
	if h.data == nil {
		h.data = map[ovsdb.UUID]*ovsdb.Snapshot{}
	}
	if n := len(h.order); n > 0 {
		cost := bytesPerVersion + bytesPerEncoded*changeSize
		h.order[n-1].bytes += cost
		h.bytes += cost
	}
	h.data[v.TxnID] = v.Data
	h.order = append(h.order, historyItem{txn: v.TxnID})
	for h.bytes > historyBytes {
		delete(h.data, h.order[0].txn)
		h.bytes -= h.order[0].bytes
		h.order = h.order[1:]
	}
}
