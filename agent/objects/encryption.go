package objects

import (
	"errors"
	"slices"
	"strconv"

	"kiln/datapath/wireguard"
)

const KindTunnelEncryption Kind = "TunnelEncryption"

// Encryption is the cluster's one TunnelEncryption.
var Encryption = KindTunnelEncryption.Named("default")

// EncryptionOn is the manifest that has the hosts encrypt their tunnels.
const EncryptionOn = `apiVersion: kiln.internal/v1
kind: TunnelEncryption
metadata: {name: default}
spec: {enabled: true}
`

// AnnotationEncryption is what a host writes on its Node: its wireguard.Announcement.
const AnnotationEncryption = "kiln/encryption"

// ReasonCannotEncrypt means that a host lacks WireGuard, or that its tunnels do not pass the kernel.
const ReasonCannotEncrypt Reason = "CannotEncrypt"

var _ = define(Descriptor[*TunnelEncryption]{
	Kind: KindTunnelEncryption, Group: KilnGroup, Versions: v1, Plural: "tunnelencryptions", Declarable: true, IsReadByNodes: true,
	Printed: []PrinterColumn{
		{"Enabled", "boolean", ".spec.enabled"}, {"Encrypting", "integer", ".status.encrypting"}, {"Nodes", "integer", ".status.nodes"},
	},
	// For `kiln init`. That cannot change one that exists.
	Verbs: []string{"create"},
	New:   func() *TunnelEncryption { return new(TunnelEncryption) },
	Columns: []Column[*TunnelEncryption]{
		nameColumn[*TunnelEncryption](),
		{"ENABLED", func(o *TunnelEncryption) string { return strconv.FormatBool(o.shownSpec().IsEnabled()) }},
		{"ENCRYPTING", func(o *TunnelEncryption) string {
			return strconv.Itoa(o.Status.Result.Encrypting) + "/" + strconv.Itoa(o.Status.Result.Nodes)
		}},
		sourceColumn[*TunnelEncryption](),
		statusColumn[*TunnelEncryption](),
	},
})

// TunnelEncryption says whether tunnels run inside WireGuard. Without one the hosts stay
// as they are, so that a lost file or store does not put the cluster's traffic in clear.
type TunnelEncryption = Custom[TunnelEncryptionSpec, TunnelEncryptionResult]

// TunnelEncryptionSpec is what the operator asks.
type TunnelEncryptionSpec struct {
	Enabled *bool `json:"enabled"`
	// KeyGeneration has each host make a new key whenever it changes.
	KeyGeneration int `json:"keyGeneration,omitzero"`
}

// TunnelEncryptionResult counts the Nodes that run kiln, and those of them that send and take only encrypted packets.
type TunnelEncryptionResult struct {
	Nodes      int `json:"nodes"`
	Encrypting int `json:"encrypting"`
}

// IsEnabled is false for a spec that does not say.
func (s TunnelEncryptionSpec) IsEnabled() bool { return s.Enabled != nil && *s.Enabled }

func (TunnelEncryptionSpec) kind() Kind { return KindTunnelEncryption }

func (s TunnelEncryptionSpec) check(m *Meta, errs *fieldErrors) {
	if m.Name != Encryption.Name {
		errs.add("metadata.name", errors.New("is not default, which is the only one that kiln reads"))
	}
	if s.Enabled == nil {
		errs.add("spec.enabled", errors.New("is missing: expected true or false"))
	}
	if s.KeyGeneration < 0 || s.KeyGeneration > 65535 {
		errs.add("spec.keyGeneration", errors.New("is not from 0 to 65535"))
	}
}

// Encryption returns what the host has said of its own.
func (n *Node) Encryption() wireguard.Announcement {
	return wireguard.ParseAnnouncement(n.Annotations[AnnotationEncryption])
}

// IsEncrypted reports whether a host must encrypt to reach the others. Without the object, it goes by what the hosts do.
func IsEncrypted(view View) bool {
	setting := get[*TunnelEncryption](view, Encryption)
	if setting != nil && setting.Spec.Enabled != nil {
		return *setting.Spec.Enabled
	}
	return slices.ContainsFunc(ListOf[*Node](view, KindNode), func(n *Node) bool { return n.Encryption().Stage == wireguard.On })
}
