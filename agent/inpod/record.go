package inpod

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"kiln/agent/migrate/stage"
	"kiln/agent/objects/kubernetes"
	"kiln/ovsdb/trust"
)

const recordName = "kiln-cluster"

// A record is the ConfigMap that the Pods share.
type record struct {
	Metadata kubernetes.Metadata `json:"metadata"`
	Data     recordData          `json:"data"`
}

// In recordData, lists have commas.
type recordData struct {
	Authority  string `json:"ca.crt"`
	APIServers string `json:"api-servers"`
	PodCIDR    string `json:"pod-cidr"`
	JoinCIDR   string `json:"join-cidr"`
	// Cluster is empty while its one member is founding it.
	Cluster string `json:"raft-cluster"`
	// Former is the cluster of the data from which that member goes on, if it has any.
	Former string `json:"raft-former"`
	// Members is NODE=IP.
	Members string `json:"raft-members"`
	// AcceptLoss is an operator's word that the cluster with this id may be replaced.
	AcceptLoss string `json:"accept-loss"`
	// These are written by `kiln migrate kube-ovn`.
	Phase         stage.Phase `json:"kube-ovn-phase,omitempty"`
	OldSouthbound string      `json:"kube-ovn-southbound,omitempty"`
}

// members are the Raft members' addresses, by their Nodes.
type members map[string]netip.Addr

func (d recordData) members() members {
	all := members{}
	for _, item := range splitList(d.Members) {
		node, text, _ := strings.Cut(item, "=")
		address, err := netip.ParseAddr(text)
		if err == nil {
			all[node] = address
		}
	}
	return all
}

func (m members) nodes() []string { return slices.Sorted(maps.Keys(m)) }

func (m members) String() string {
	var items []string
	for _, node := range m.nodes() {
		items = append(items, node+"="+m[node].String())
	}
	return strings.Join(items, ",")
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(", \t\r\n", r) })
}

func (p *pod) readRecord(ctx context.Context) error {
	var r record
	err := p.client.Get(ctx, p.path("configmaps", recordName), &r)
	if err != nil {
		return err
	}
	return p.takeRecord(r)
}

func (p *pod) followRecord(ctx context.Context) {
	const subject = "the ConfigMap " + recordName
	only := url.Values{"fieldSelector": {"metadata.name=" + recordName}}
	kubernetes.Follow(ctx, p.client, p.path("configmaps", ""), only, func(found map[string]record, err error) {
		r, exists := found[p.namespace+"/"+recordName]
		switch {
		case exists:
			err = p.takeRecord(r)
		case err == nil:
			err = errors.New("it has been deleted: run `helm upgrade`, which makes it again")
		}
		p.report(subject, err)
	})
}

func (p *pod) takeRecord(r record) error {
	before := p.record.Swap(&r)
	if before != nil && before.Data == r.Data {
		return nil
	}
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return errors.Join(p.writeKubeconfig(r), writeFile(p.file("record.json"), text, 0o600))
}

func (p *pod) keptRecord() (r record, isKept bool) {
	text, err := os.ReadFile(p.file("record.json"))
	return r, err == nil && json.Unmarshal(text, &r) == nil
}

// changeRecord fails with a conflict if the record is no longer the one that was seen.
func (p *pod) changeRecord(ctx context.Context, seen *record, data recordData) error {
	if data == seen.Data {
		return nil
	}
	var changed record
	patch := record{Metadata: kubernetes.Metadata{Version: seen.Metadata.Version}, Data: data}
	err := p.client.Patch(ctx, p.path("configmaps", recordName), patch, &changed)
	if err != nil {
		return err
	}
	// The watch may be further already.
	p.record.CompareAndSwap(seen, &changed)
	text, err := json.Marshal(changed)
	if err != nil {
		return err
	}
	return errors.Join(p.writeKubeconfig(changed), writeFile(p.file("record.json"), text, 0o600))
}

func writeFile(path string, content []byte, mode os.FileMode) error {
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err != nil {
		return err
	}
	return trust.Replace(path, content, mode)
}
