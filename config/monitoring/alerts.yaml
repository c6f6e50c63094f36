# Prometheus rules for kiln. They expect its hosts to be scraped as the job kiln.
groups:
  - name: kiln
    rules:
      - alert: KilnDown
        expr: up{job="kiln"} == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "kiln on {{ $labels.instance }} does not answer. Traffic flows, but nothing there changes."}
      - alert: KilnHasNoLeader
        expr: max by (job) (kiln_raft_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The Raft cluster has no leader. Run `kiln diagnose` on a central host."}
      - alert: KilnElectsOften
        expr: max by (job) (delta(kiln_raft_term[15m])) > 5
        labels: {severity: warning}
        annotations: {summary: "The leader keeps changing. Check the disks and the links of the central hosts."}
      - alert: KilnMemberLags
        expr: scalar(max(kiln_raft_commit_index)) - kiln_raft_applied_index > 10000
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is far behind its cluster. See `kiln cluster status`."}
      - alert: KilnRoleHasNoWriter
        expr: max by (job, role) (kiln_role_active) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No {{ $labels.role }} is active, so changes do not take effect."}
      - alert: KilnRoleNotReady
        expr: kiln_role_condition == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.role }} on {{ $labels.instance }} lacks {{ $labels.condition }}. See `kiln status` there."}
      - alert: KilnHasProblems
        expr: kiln_role_faults > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.role }} on {{ $labels.instance }} has faults that affect packets or changes. `kiln status` names them."}
      - alert: KilnProcessHasFaults
        expr: kiln_process_faults > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "kiln on {{ $labels.instance }} has a fault of its own, such as a certificate that cannot be renewed. `kiln status` names it."}
      - alert: KilnOpenVSwitchDown
        expr: kiln_ovs_up == 0 or kiln_role_condition{condition="BridgeConnected"} == 0 and on (instance) kiln_node_flows > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Open vSwitch on {{ $labels.instance }} does not answer."}
      - alert: KilnFlowsAreSlow
        expr: histogram_quantile(0.9, rate(kiln_node_flow_latency_seconds_bucket[10m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Changes take over a second to become flows on {{ $labels.instance }}."}
      - alert: KilnLosesProbes
        expr: rate(kiln_probe_lost_total[5m]) / rate(kiln_probe_sent_total[5m]) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} loses {{ $labels.path }} probes to {{ $labels.target }}. Run `kiln diagnose`."}
      - alert: KilnCannotAttach
        expr: increase(kiln_cni_request_seconds_count{command="ADD", result="error"}[10m]) > 3
        labels: {severity: warning}
        annotations: {summary: "Workloads fail to get a network on {{ $labels.instance }}."}
      - alert: KilnSubnetNearlyFull
        expr: max by (subnet, family) (kiln_subnet_addresses_used / (kiln_subnet_addresses_used + kiln_subnet_addresses_available)) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The Subnet {{ $labels.subnet }} has few {{ $labels.family }} addresses left."}
      - alert: KilnCertificateEnds
        expr: kiln_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations: {summary: "A certificate ({{ $labels.certificate }}) of {{ $labels.instance }} ends within two weeks."}
      - alert: KilnBackupIsOld
        expr: time() - kiln_backup_last_success_timestamp_seconds > 2 * kiln_backup_interval_seconds
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has no recent backup. `kiln status` there says why."}
