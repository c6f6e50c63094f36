package objects

// KubeVirtGroup has kinds that kiln reads where KubeVirt is installed, and never defines.
const KubeVirtGroup = "kubevirt.io"

// The kinds of KubeVirt. An instance is known only as the owner of its Pods.
const (
	KindVirtualMachine Kind = "VirtualMachine"
	KindInstance       Kind = "VirtualMachineInstance"
	KindMigration      Kind = "VirtualMachineInstanceMigration"
)

// A store makes these up for a launcher Pod: its instance's name, which is that of the VirtualMachine, and its instance's UID.
const (
	AnnotationMachine  = "kiln/machine"
	AnnotationInstance = "kiln/instance"
)

// AnnotationMachinesPort is what the controller adds to a launcher's addresses, to say that they are its machine's.
const AnnotationMachinesPort = annotationPrefix + "virtualmachine"

// MigrationLabel holds, on a launcher Pod, the UID of the migration for which that was made.
const MigrationLabel = "kubevirt.io/migrationJobUID"

var _ = define(Descriptor[*VirtualMachine]{
	Kind: KindVirtualMachine, Group: KubeVirtGroup, Versions: v1, Plural: "virtualmachines", Namespaced: true,
	New:     func() *VirtualMachine { return new(VirtualMachine) },
	Columns: []Column[*VirtualMachine]{nameColumn[*VirtualMachine](), sourceColumn[*VirtualMachine]()},
})

var _ = define(Descriptor[*Migration]{
	Kind: KindMigration, Group: KubeVirtGroup, Versions: v1, Plural: "virtualmachineinstancemigrations", Namespaced: true,
	New:     func() *Migration { return new(Migration) },
	Columns: []Column[*Migration]{nameColumn[*Migration](), {"PHASE", func(o *Migration) string { return string(o.Spec.Phase) }}},
})

// VirtualMachine keeps the addresses of its instances for as long as it exists.
type VirtualMachine struct {
	Meta `json:"metadata"`
	plainObject
}

// Key implements Object.
func (v *VirtualMachine) Key() Key { return Key{KindVirtualMachine, v.Namespace, v.Name} }

// MarshalJSON implements Object.
func (v *VirtualMachine) MarshalJSON() ([]byte, error) {
	type plain VirtualMachine
	return marshalObject(KindVirtualMachine, (*plain)(v))
}

// Migration is a VirtualMachineInstanceMigration.
type Migration struct {
	Meta `json:"metadata"`
	Spec MigrationState `json:"spec"`
	plainObject
}

// MigrationState is all that kiln keeps of a migration's status.
type MigrationState struct {
	Phase MigrationPhase `json:"phase,omitempty"`
}

// A MigrationPhase other than these two is on the way.
type MigrationPhase string

// The ends of a migration.
const (
	MigrationSucceeded MigrationPhase = "Succeeded"
	MigrationFailed    MigrationPhase = "Failed"
)

// Key implements Object.
func (m *Migration) Key() Key { return Key{KindMigration, m.Namespace, m.Name} }

// MarshalJSON implements Object.
func (m *Migration) MarshalJSON() ([]byte, error) {
	type plain Migration
	return marshalObject(KindMigration, (*plain)(m))
}

// VirtualMachine returns the one that a launcher Pod runs.
func (p *Pod) VirtualMachine() (_ Key, isLauncher bool) {
	name := p.Annotations[AnnotationMachine]
	return Key{KindVirtualMachine, p.Namespace, name}, name != ""
}

// IsMachine reports whether a guest is behind the interface, which then gets its addresses by DHCP.
func (p *Pod) IsMachine() bool { return p.StandsFor != "" || p.Annotations[AnnotationMachine] != "" }
