# Stock OVN under the names of Kube-OVN's workloads. The test does the work of the two that only wait.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ovn-central, namespace: kube-system}
spec:
  selector: {matchLabels: {app: ovn-central}}
  template:
    metadata: {labels: {app: ovn-central}}
    spec:
      nodeName: one
      hostNetwork: true
      terminationGracePeriodSeconds: 1
      tolerations: [{operator: Exists}]
      containers:
        - name: ovn-central
          image: localhost/busybox:1
          env: [{name: PATH, value: STOCK/bin}, {name: OVS_RUNDIR, value: /var/run/ovn}, {name: OVN_RUNDIR, value: /var/run/ovn}]
          command:
            - /busybox
            - sh
            - -ec
            - |
              /busybox mkdir -p /tmp
              ovsdb-tool create /nb.db STOCK/share/ovn/ovn-nb.ovsschema
              ovsdb-tool create /sb.db STOCK/share/ovn/ovn-sb.ovsschema
              ovsdb-server /nb.db --remote=punix:/var/run/ovn/ovnnb_db.sock --remote=db:OVN_Northbound,NB_Global,connections &
              ovsdb-server /sb.db --remote=punix:/var/run/ovn/ovnsb_db.sock --remote=ptcp:6642 --remote=ptcp:6643 &
              exec ovn-northd --ovnnb-db=unix:/var/run/ovn/ovnnb_db.sock --ovnsb-db=unix:/var/run/ovn/ovnsb_db.sock
          volumeMounts: [{name: run, mountPath: /var/run/ovn}, {name: stock, mountPath: STOCK, readOnly: true}]
      volumes: [{name: run, hostPath: {path: /run/openvswitch}}, {name: stock, hostPath: {path: STOCK}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: ovs-ovn, namespace: kube-system}
spec:
  selector: {matchLabels: {app: ovs}}
  template:
    metadata: {labels: {app: ovs}}
    spec:
      hostNetwork: true
      hostPID: true
      tolerations: [{operator: Exists}]
      containers:
        - name: openvswitch
          image: localhost/busybox:1
          env: [{name: PATH, value: STOCK/bin}, {name: OVS_RUNDIR, value: /var/run/openvswitch}, {name: OVN_RUNDIR, value: /}]
          command:
            - /busybox
            - sh
            - -c
            - |
              /busybox mkdir -p /tmp
              ovsdb-server /etc/openvswitch/conf.db --remote=punix:/var/run/openvswitch/db.sock --pidfile --overwrite-pidfile & db=$!
              ovs-vsctl --retry --no-wait set open . 'external_ids:ovn-remote="tcp:[CENTRAL]:6642"' external_ids:ovn-encap-type=geneve \
                external_ids:ovn-bridge-datapath-type=netdev external_ids:ovn-match-northd-version=true
              ovs-vswitchd --disable-system --pidfile --overwrite-pidfile & switch=$!
              ovn-controller & agent=$!
              trap 'for pid in $agent $switch $db; do kill $pid; wait $pid; done; exit 0' TERM
              wait
          readinessProbe: {exec: {command: [ovs-ofctl, show, br-int]}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 30}
          securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}
          volumeMounts:
            - {name: run, mountPath: /var/run/openvswitch}
            - {name: data, mountPath: /etc/openvswitch}
            - {name: tun, mountPath: /dev/net}
            - {name: stock, mountPath: STOCK, readOnly: true}
      volumes:
        - {name: run, hostPath: {path: /run/openvswitch}}
        - {name: data, hostPath: {path: /var/lib/kiln-openvswitch}}
        - {name: tun, hostPath: {path: /dev/net}}
        - {name: stock, hostPath: {path: STOCK}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kube-ovn-controller, namespace: kube-system}
spec:
  selector: {matchLabels: {app: kube-ovn-controller}}
  template:
    metadata: {labels: {app: kube-ovn-controller}}
    spec:
      hostNetwork: true
      terminationGracePeriodSeconds: 1
      tolerations: [{operator: Exists}]
      containers: [{name: waits, image: "localhost/busybox:1"}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-ovn-cni, namespace: kube-system}
spec:
  selector: {matchLabels: {app: kube-ovn-cni}}
  template:
    metadata: {labels: {app: kube-ovn-cni}}
    spec:
      hostNetwork: true
      terminationGracePeriodSeconds: 1
      tolerations: [{operator: Exists}]
      containers: [{name: waits, image: "localhost/busybox:1"}]
