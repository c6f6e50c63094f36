# Made by `go generate ./config/...`. Do not edit.
---
# Source: kiln/templates/clean.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kiln-clean, namespace: kube-system, labels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: clean}}
spec:
  # With more, Helm would not wait for the last Node.
  updateStrategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector: {matchLabels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: clean}}
  template:
    metadata: {labels: {app.kubernetes.io/name: kiln, app.kubernetes.io/component: clean}}
    spec:
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{operator: Exists}]
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      hostPID: true
      securityContext: {seLinuxOptions: {type: spc_t}}
      initContainers:
        - name: clean
          image: "localhost/kiln:dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          args: [pod, clean]
          securityContext:
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: ["SYS_ADMIN","NET_ADMIN","NET_RAW","DAC_OVERRIDE"]}
            seccompProfile: {type: RuntimeDefault}
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            - {name: run, mountPath: /run/kiln}
            - {name: data, mountPath: /var/lib/kiln}
            - {name: ovs-run, mountPath: /run/openvswitch}
            - {name: netns, mountPath: /run/netns, mountPropagation: HostToContainer}
            - {name: cni-bin, mountPath: /opt/cni/bin}
            - {name: cni-conf, mountPath: /etc/cni/net.d}
            - {name: central-data, mountPath: /var/lib/kiln-central}
            - {name: ovs-data, mountPath: /var/lib/openvswitch}
            - {name: tun, mountPath: /dev/net}
            - {name: tmp, mountPath: /tmp}
      # The Pod is ready once its host is clean.
      containers:
        - name: done
          image: "localhost/kiln:dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          command: [sleep, "2147483647"]
          securityContext:
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: []}
            seccompProfile: {type: RuntimeDefault}
            allowPrivilegeEscalation: false
      volumes:
        - {name: run, hostPath: {path: "/run/kiln", type: DirectoryOrCreate}}
        - {name: data, hostPath: {path: "/var/lib/kiln", type: DirectoryOrCreate}}
        - {name: ovs-run, hostPath: {path: "/run/openvswitch", type: DirectoryOrCreate}}
        - {name: netns, hostPath: {path: "/run/netns", type: DirectoryOrCreate}}
        - {name: cni-bin, hostPath: {path: "/opt/cni/bin", type: DirectoryOrCreate}}
        - {name: cni-conf, hostPath: {path: "/etc/cni/net.d", type: DirectoryOrCreate}}
        - {name: central-data, hostPath: {path: "/var/lib/kiln-central", type: DirectoryOrCreate}}
        - {name: ovs-data, hostPath: {path: "/var/lib/kiln-openvswitch", type: DirectoryOrCreate}}
        - {name: tun, hostPath: {path: "/dev/net", type: DirectoryOrCreate}}
        - {name: tmp, emptyDir: {}}
