package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kiln/e2e/stock"
)

// KubernetesDir returns where Kubernetes' programs and etcd are.
func KubernetesDir() string { return os.Getenv("KILN_KUBERNETES") }

// NeedKubernetes ends a test that lacks them.
func NeedKubernetes(t testing.TB) {
	t.Helper()
	if KubernetesDir() == "" {
		stock.Missing(t, "KILN_KUBERNETES is not set", "set it to what e2e/setup/kubernetes prints")
	}
}

// Kubernetes is a real control plane, on a host of its own.
type Kubernetes struct {
	*Host
	APIServer *Process
	admin     string
}

func (k *Kubernetes) env() []string {
	return []string{"PATH=" + KubernetesDir() + ":" + os.Getenv("PATH"), "NO_PROXY=*", "no_proxy=*"}
}

func (k *Kubernetes) startProgram(command string) *Process {
	args := words(command)
	return k.start(k.Path(args[0]+".log"), k.env(), filepath.Join(KubernetesDir(), args[0]), args[1:]...)
}

// Kubernetes starts etcd, the API server, the scheduler and the controller manager.
func (l *Lab) Kubernetes() *Kubernetes {
	l.t.Helper()
	k := &Kubernetes{Host: l.Host("control")}
	l.Run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=lab", "-keyout", k.Path("ca.key"), "-out",
		k.Path("ca.crt"))
	k.admin = k.Kubeconfig("admin", "/O=system:masters/CN=admin")
	k.startProgram("etcd --unsafe-no-fsync --log-level error --data-dir " + k.Path("etcd"))
	k.StartAPIServer()
	common := " --leader-elect=false --secure-port 0 --kubeconfig " + k.admin
	k.startProgram("kube-scheduler" + common)
	k.startProgram(fmt.Sprintf("kube-controller-manager%s --root-ca-file %s/ca.crt --service-account-private-key-file %[2]s/ca.key "+
		"--flex-volume-plugin-dir %[2]s/flex", common, k.Dir))
	k.Await("get serviceaccount default", "default")
	return k
}

// StartAPIServer returns when that is ready.
func (k *Kubernetes) StartAPIServer() {
	k.lab.t.Helper()
	k.APIServer = k.startProgram(fmt.Sprintf(`kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address %s `+
		`--bind-address %[1]s
		--service-cluster-ip-range 10.96.0.0/16 --tls-cert-file %[2]s/admin.crt --tls-private-key-file %[2]s/admin.key --client-ca-file `+
		`%[2]s/ca.crt
		--service-account-key-file %[2]s/ca.key --service-account-signing-key-file %[2]s/ca.key --service-account-issuer lab `+
		`--authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction
		--kubelet-client-certificate %[2]s/admin.crt --kubelet-client-key %[2]s/admin.key `+
		`--kubelet-preferred-address-types InternalIP`, k.Address, k.Dir))
	k.Await("get --raw /readyz", "ok")
}

// StartProxy runs kube-proxy on a node, and returns when that has written its rules. The zeros leave the machine's settings alone.
func (k *Kubernetes) StartProxy(h *Host) {
	k.lab.t.Helper()
	h.start(h.Path("kube-proxy.log"), k.env(), filepath.Join(KubernetesDir(), "kube-proxy"),
		words(fmt.Sprintf(`--kubeconfig %s --hostname-override %s --proxy-mode iptables
		--oom-score-adj 0 --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 `+
			`--conntrack-tcp-timeout-close-wait 0`, k.admin, h.Name))...)
	k.lab.Await(func() error {
		_, err := k.lab.Try("", nil, "nsenter", "--net="+h.Namespace.Path(), "sh", "-c", "iptables-save -t nat | grep KUBE-SEP")
		return err
	})
}

// Kubeconfig makes a certificate for a subject, and returns the path of name.conf, which holds it.
func (k *Kubernetes) Kubeconfig(name, subject string) string {
	k.lab.t.Helper()
	base := k.Path(name)
	k.lab.Run("openssl", "req", "-x509", "-CA", k.Path("ca.crt"), "-CAkey", k.Path("ca.key"), "-newkey", "ec", "-pkeyopt",
		"ec_paramgen_curve:P-256", "-nodes",
		"-subj", subject, "-addext", "subjectAltName=DNS:kubernetes.default.svc,IP:10.96.0.1,IP:"+k.Address,
		"-addext", "basicConstraints=CA:FALSE", "-keyout", base+".key", "-out", base+".crt")
	encoded := func(path string) string { return k.lab.Run("base64", "-w0", path) }
	return k.Write(name+".conf",
		fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: lab, contexts: [{name: lab, context: {cluster: lab, user: lab}}],
 clusters: [{name: lab, cluster: {server: "https://%s:6443", certificate-authority-data: %q}}],
 users: [{name: lab, user: {client-certificate-data: %q, client-key-data: %q}}]}`, k.Address, encoded(k.Path("ca.crt")),
			encoded(base+".crt"), encoded(base+".key")))
}

// TryKubectl runs a command of kubectl as the administrator.
func (k *Kubernetes) TryKubectl(input, command string) (string, error) {
	return k.lab.Try(input, k.env(), "nsenter", append([]string{
		"--net=" + k.Namespace.Path(), filepath.Join(KubernetesDir(), "kubectl"), "--kubeconfig", k.admin, "--cache-dir", k.Path("cache"),
	}, words(command)...)...)
}

// Kubectl is TryKubectl for a command that must succeed.
func (k *Kubernetes) Kubectl(command string) string {
	k.lab.t.Helper()
	out, err := k.TryKubectl("", command)
	k.lab.Check(err)
	return out
}

// Apply is `kubectl apply`.
func (k *Kubernetes) Apply(manifest string) {
	k.lab.t.Helper()
	_, err := k.TryKubectl(manifest, "apply -f -")
	k.lab.Check(err)
}

// Await waits until a command of kubectl prints some text, whether it succeeds or not.
func (k *Kubernetes) Await(command, text string) {
	k.lab.t.Helper()
	k.lab.Await(func() error {
		if out, err := k.TryKubectl("", command); !strings.Contains(out, text) {
			return fmt.Errorf("kubectl %s lacks %q:\n%s\n%w", command, text, out, err)
		}
		return nil
	})
}
