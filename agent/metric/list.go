package metric

// Those of the process and its roles.
var (
	BuildInfo     = declare(Gauge, "kiln_build_info", "Always 1. The version is in the label.", "version")
	RoleReady     = declare(Gauge, "kiln_role_ready", "Whether all conditions of the role hold.", "role")
	RoleCondition = declare(Gauge, "kiln_role_condition", "Whether one condition of the role holds.", "role", "condition")
	RoleActive    = declare(Gauge, "kiln_role_active", "Whether this instance of the role is the one that writes.", "role")
	RoleFaults    = declare(Gauge, "kiln_role_faults", "Problems that affect packets, or keep a change from taking effect.", "role")
	RoleNotices   = declare(Gauge, "kiln_role_notices", "Problems that do no harm.", "role")
	RoleProblems  = declare(Gauge, "kiln_role_problems", "The role's faults and notices together.", "role")

	ProcessFaults  = declare(Gauge, "kiln_process_faults", "Faults of no one role, such as a certificate that cannot be renewed.")
	ProcessNotices = declare(Gauge, "kiln_process_notices", "Notices of no one role, such as a reload that was refused.")

	RoundSeconds = declare(Histogram, "kiln_round_seconds",
		"How long the role takes over one batch of changes, its writes included. For db, that is one log entry.", "role")
	RuleRuns          = declare(Counter, "kiln_rule_runs_total", "Runs of the role's rules.", "role")
	CertificateExpiry = declare(Gauge, "kiln_certificate_expiry_timestamp_seconds",
		"When a certificate ends, in Unix time. The label is own for the host's, or authority.", "certificate")
)

// Those of the role db.
var (
	RaftLeader       = declare(Gauge, "kiln_raft_leader", "Whether this member leads the cluster.")
	RaftTerm         = declare(Gauge, "kiln_raft_term", "The Raft term.")
	RaftMembers      = declare(Gauge, "kiln_raft_members", "Members of the cluster.")
	RaftCommitIndex  = declare(Gauge, "kiln_raft_commit_index", "The last entry that this member knows to be committed.")
	RaftAppliedIndex = declare(Gauge, "kiln_raft_applied_index", "The last entry that this member has applied.")
	DBRows           = declare(Gauge, "kiln_db_rows", "Rows of a table.", "database", "table")
	DBClients        = declare(Gauge, "kiln_db_clients", "Connections from other processes.", "database")

	BackupInterval    = declare(Gauge, "kiln_backup_interval_seconds", "The time between scheduled backups.")
	BackupLastSuccess = declare(Gauge, "kiln_backup_last_success_timestamp_seconds",
		"When this host's newest scheduled backup was taken, in Unix time, or 0.")
)

// Those of the objects.
var (
	SubnetAddressesUsed = declare(Gauge, "kiln_subnet_addresses_used",
		"Addresses of a Subnet that are given out. A controller has it for the 500 with the least room.", "subnet", "family")
	SubnetAddressesAvailable = declare(Gauge, "kiln_subnet_addresses_available",
		"Addresses of a Subnet that are free. A controller has it for the 500 with the least room.", "subnet", "family")

	KubernetesWatches  = declare(Gauge, "kiln_kubernetes_watches", "Watches that this host has open on the API server.")
	KubernetesReceived = declare(Counter, "kiln_kubernetes_received_bytes_total", "Bytes in the API server's answers, after decompression.")
)

const overInterfaces = ", summed over the interfaces of a type. The sum falls when one goes."

// Those of the role node.
var (
	NodeFlowLatency = declare(Histogram, "kiln_node_flow_latency_seconds",
		"The time from hearing of a change until the switch has acknowledged its flows.")
	NodePorts          = declare(Gauge, "kiln_node_ports", "Logical ports that are bound here.")
	NodeFlows          = declare(Gauge, "kiln_node_flows", "OpenFlow flows in the bridge.")
	NodeTunnels        = declare(Gauge, "kiln_node_tunnels", "Tunnels to other chassis.")
	NodeDrained        = declare(Gauge, "kiln_node_drained", "Whether the chassis is drained.")
	NodeEncrypted      = declare(Gauge, "kiln_node_encrypted", "Whether the tunnels send and take only encrypted packets.")
	NodeDroppedPackets = declare(Counter, "kiln_node_dropped_packets_total", "Packets for the agent that were malformed or beyond a limit.")

	CNIRequestSeconds = declare(Histogram, "kiln_cni_request_seconds", "How long the plugin's ADD, DEL and CHECK take.",
		"command", "result")

	ObserveRecorded = declare(Counter, "kiln_observe_recorded_total", "The dropped packets and allowed connections that were recorded.",
		"verdict", "cause")
	ObserveMissed    = declare(Counter, "kiln_observe_missed_total", "The packets that came too fast to be recorded.", "verdict")
	ObserveEvicted   = declare(Counter, "kiln_observe_evicted_total", "The records that made room for newer ones.", "verdict")
	ObserveUnwritten = declare(Counter, "kiln_observe_unwritten_total", "The lines that observe-file did not get.")

	OVSUp               = declare(Gauge, "kiln_ovs_up", "Whether Open vSwitch's database answers.")
	OVSInterfaces       = declare(Gauge, "kiln_ovs_interfaces", "Interfaces of Open vSwitch.", "type")
	OVSInterfacePackets = declare(Gauge, "kiln_ovs_interface_packets", "Packets"+overInterfaces, "type", "direction")
	OVSInterfaceBytes   = declare(Gauge, "kiln_ovs_interface_bytes", "Bytes"+overInterfaces, "type", "direction")
	OVSInterfaceDropped = declare(Gauge, "kiln_ovs_interface_dropped", "Dropped packets"+overInterfaces, "type", "direction")
	OVSInterfaceErrors  = declare(Gauge, "kiln_ovs_interface_errors", "Errors"+overInterfaces, "type", "direction")

	ProbeSent    = declare(Counter, "kiln_probe_sent_total", "Probes that were sent.", "path", "target")
	ProbeLost    = declare(Counter, "kiln_probe_lost_total", "Probes that had no answer within a second.", "path", "target")
	ProbeLatency = declare(Gauge, "kiln_probe_latency_seconds", "The round trip of the last probe that was answered.", "path", "target")
)
