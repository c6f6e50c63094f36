# Runs containerd and a kubelet in namespaces of their own: kubenode.sh DIR NAME IP
set -eu
dir=$1 name=$2 ip=$3
hostname "$name"
# /sys is new here, as it must show this network namespace.
mount -t sysfs sysfs /sys
if [ -e "$dir/cgroup2" ]; then
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  mkdir /sys/fs/cgroup/init
  for pid in $(cat /sys/fs/cgroup/cgroup.procs); do echo "$pid" >/sys/fs/cgroup/init/cgroup.procs || true; done
  sed 's/[^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
else
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for controllers in $(cut -d: -f2 /proc/self/cgroup); do
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
  done
fi
mount -t tmpfs tmpfs /run
cni_bin=$dir/cni-bin cni_conf=$dir/cni-conf
# A bare Node has its plugins at the usual paths, which must not be the machine's.
if [ -e "$dir/bare" ]; then
  for place in etc opt; do
    mkdir "$dir/$place-upper" "$dir/$place-work"
    mount -t overlay -o "lowerdir=/$place,upperdir=$dir/$place-upper,workdir=$dir/$place-work" overlay "/$place"
  done
  mkdir -p /opt/cni/bin /etc/cni/net.d /run/kiln /run/openvswitch "$dir/run-kiln"
  mount --bind "$cni_bin" /opt/cni/bin
  mount --bind "$cni_conf" /etc/cni/net.d
  mount --bind "$dir/run-kiln" /run/kiln
  # The host's own Open vSwitch has its sockets among the host's other files.
  sockets=$dir
  [ -S "$dir/db.sock" ] || sockets=$dir/run-openvswitch
  mkdir -p "$sockets"
  mount --bind "$sockets" /run/openvswitch
  cni_bin=/opt/cni/bin cni_conf=/etc/cni/net.d
fi
for place in lib log; do
  mkdir -p "$dir/var-$place"
  mount --bind "$dir/var-$place" "/var/$place"
done
# The kubelet would set these for the whole machine.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

cat >/run/containerd.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:1"
restrict_oom_score_adj = true
cni.bin_dir = "$cni_bin"
cni.conf_dir = "$cni_conf"
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/opt"
END
mkdir -p "$dir/static"
cat >/run/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
syncFrequency: 10s
staticPodPath: $dir/static
makeIPTablesUtilChains: false
volumePluginDir: /var/lib/volume-plugins
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
authentication: {x509: {clientCAFile: $dir/ca.crt}}
END
containerd --config /run/containerd.toml --log-level warn &
for image in "$dir"/images/*.tar; do
  # A first request to a containerd that is still starting may never be answered.
  timeout 15 ctr --connect-timeout 15s -n k8s.io images import "$image" || ctr --connect-timeout 60s -n k8s.io images import "$image"
done
[ ! -e "$dir/bare" ] || ctr -n k8s.io images tag localhost/kiln:dev localhost/kiln:next
while sleep 0.1; do kubelet --config /run/kubelet.yaml --kubeconfig "$dir/kubelet.conf" --node-ip "$ip" || sleep 1; done &
wait
