package vswitch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1"
	"github.com/ovn-org/libovsdb/ovsdb"
)

// MadeKey marks, in its external_ids, a bridge that EnsureSecureBridge has made and not found.
const MadeKey = "kiln-made"

// A setting of the host that kiln overrides has a record in the host's external_ids, under one of these and its own key.
const (
	idRecordPrefix     = "kiln-wrote-id-"
	configRecordPrefix = "kiln-wrote-config-"
)

// An override is what kiln wrote, and what was there before, if anything.
type override struct {
	Value  string  `json:"value"`
	Before *string `json:"before,omitempty"`
}

func parseOverride(text string) (o override, ok bool) {
	err := json.Unmarshal([]byte(text), &o)
	return o, err == nil
}

// OverrideHostIDs sets keys of the host's external_ids in a way that RestoreHost can undo.
func OverrideHostIDs(set map[string]string) Edit {
	return func(t *transaction) error {
		if t.host == nil {
			return errNoHostRow
		}
		t.override("external_ids", idRecordPrefix, t.host.ExternalIDs, set)
		return nil
	}
}

// OverrideHostConfig is OverrideHostIDs for the host's other_config.
func OverrideHostConfig(set map[string]string) Edit {
	return func(t *transaction) error {
		if t.host == nil {
			return errNoHostRow
		}
		t.override("other_config", configRecordPrefix, t.host.OtherConfig, set)
		return nil
	}
}

func (t *transaction) override(column, prefix string, have, set map[string]string) {
	records := map[string]string{}
	for key, value := range set {
		present, exists := have[key]
		if exists && present == value {
			continue
		}
		record := override{Value: value}
		earlier, hasRecord := parseOverride(t.host.ExternalIDs[prefix+key])
		if hasRecord && earlier.Value == present {
			record.Before = earlier.Before
		} else if exists {
			record.Before = &present
		}
		text, _ := json.Marshal(record) // strings always encode
		records[prefix+key] = string(text)
	}
	id := rowID{hostTable, t.host.UUID}
	t.changeKeys(id, column, have, Keys{Set: set})
	t.changeKeys(id, "external_ids", t.host.ExternalIDs, Keys{Set: records})
}

// Overridden returns the keys of external_ids and other_config that still have the value which kiln gave them, in order.
func (h Host) Overridden() (keys []string) {
	for _, undo := range []Keys{h.restoring(idRecordPrefix, h.ExternalIDs), h.restoring(configRecordPrefix, h.OtherConfig)} {
		keys = slices.AppendSeq(keys, maps.Keys(undo.Set))
		keys = append(keys, undo.Remove...)
	}
	slices.Sort(keys)
	return keys
}

// restoring leaves out a key that someone else has changed since.
func (h Host) restoring(prefix string, have map[string]string) Keys {
	keys := Keys{Set: map[string]string{}}
	for name, text := range h.ExternalIDs {
		key, isRecord := strings.CutPrefix(name, prefix)
		record, isValid := parseOverride(text)
		switch {
		case !isRecord || !isValid || have[key] != record.Value:
		case record.Before == nil:
			keys.Remove = append(keys.Remove, key)
		default:
			keys.Set[key] = *record.Before
		}
	}
	return keys
}

// RestoreHost gives the Overridden keys their earlier values, and drops the records.
func RestoreHost() Edit {
	return func(t *transaction) error {
		if t.host == nil {
			return errNoHostRow
		}
		h := t.hostValue()
		ids := h.restoring(idRecordPrefix, h.ExternalIDs)
		for name := range h.ExternalIDs {
			if strings.HasPrefix(name, idRecordPrefix) || strings.HasPrefix(name, configRecordPrefix) {
				ids.Remove = append(ids.Remove, name)
			}
		}
		id := rowID{hostTable, t.host.UUID}
		t.changeKeys(id, "external_ids", h.ExternalIDs, ids)
		t.changeKeys(id, "other_config", h.OtherConfig, h.restoring(configRecordPrefix, h.OtherConfig))
		return nil
	}
}

// InterfacesOn returns those of a bridge, without its own, in order of name.
func (db *DB) InterfacesOn(bridge string) (found []Interface) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, joined := range db.mirror.joined {
		if joined.Bridge == bridge && joined.Name != bridge {
			found = append(found, joined.Interface)
		}
	}
	slices.SortFunc(found, func(a, b Interface) int { return strings.Compare(a.Name, b.Name) })
	return found
}

// CountMirrorsAndQueues counts the rows that SetMirrors and SetQueues take for their own.
func (db *DB) CountMirrorsAndQueues(ctx context.Context) (mirrors, queues int, _ error) {
	all := func(table string) ovsdb.Operation { return ovsdb.Operation{Op: ovsdb.OperationSelect, Table: table} }
	found, err := db.transact(ctx, all(mirrorTable), all(qosTable), all(queueTable))
	if err != nil {
		return 0, 0, fmt.Errorf("read the mirrors and queues: %w", err)
	}
	return len(marked(found[0], mirrorMark)), len(marked(found[1], qosMark)) + len(marked(found[2], queueMark)), nil
}

// AwaitFirstAttempt returns once Run has loaded the database, or with the cause if it could not.
func (db *DB) AwaitFirstAttempt(ctx context.Context) error {
	// Until then, the cause is the bare one that New gave.
	err := db.Wait(ctx, func() bool { return db.Err() != ErrNotConnected }) //nolint:errorlint // a wrapped one is an outcome
	if err != nil {
		return err
	}
	return db.Err()
}

// UnpinMAC lets a bridge choose its own MAC again, after EnsureUplinkBridge.
func UnpinMAC(bridge string) Edit {
	return func(t *transaction) error {
		if row := t.bridge(bridge); row != nil {
			t.changeKeys(rowID{bridgeTable, row.UUID}, "other_config", row.OtherConfig, Keys{Remove: []string{"hwaddr"}})
		}
		return nil
	}
}
