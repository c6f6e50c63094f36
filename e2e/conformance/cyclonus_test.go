package conformance

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mattfenwick/cyclonus/pkg/connectivity"
	"github.com/mattfenwick/cyclonus/pkg/connectivity/probe"
	"github.com/mattfenwick/cyclonus/pkg/generator"
	"github.com/mattfenwick/cyclonus/pkg/kube"
	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
)

// TestCyclonus is `cyclonus generate` with no case excluded. That command cannot batch its probes, and succeeds whatever they find.
func TestCyclonus(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "docker.io/mfenwick100/cyclonus-worker:latest")
	logrus.SetLevel(logrus.ErrorLevel)
	clientSet, err := kubernetes.NewForConfig(c.config)
	c.lab.Check(err)
	api := &withoutDNS{Kubernetes: &kube.Kubernetes{ClientSet: clientSet, RestConfig: c.config}, addresses: map[string]string{}}

	// The cases' ipBlock has a /28 as its exception, which would otherwise hold all nine Pods.
	c.Kubectl(`patch subnet ovn-default --type merge -p '{"spec": {"excludeIps": ["10.16.0.1..10.16.0.11"]}}'`)
	c.Await("get subnet ovn-default -o jsonpath={.status.inForce.excludeIps}", "10.16.0.11")

	const (
		inBatches    = true
		allowsDNS    = true
		startSeconds = 300
	)
	namespaces := []string{"x", "y", "z"}
	pods := []string{"a", "b", "c"}
	protocols := []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP}
	resources, err := probe.NewDefaultResources(api, namespaces, pods, []int{80, 81}, protocols, nil, startSeconds, inBatches, "")
	c.lab.Check(err)
	c.expectPodsOnBothNodes(t)
	inBlock, err := resources.GetPod("z", "c")
	c.lab.Check(err)

	interpreter := connectivity.NewInterpreter(api, resources, &connectivity.InterpreterConfig{
		ResetClusterBeforeTestCase: true, VerifyClusterStateBeforeTestCase: true, BatchJobs: inBatches,
		PerturbationWaitSeconds: 1, KubeProbeRetries: 5,
		// cyclonus would have policies keep a Pod from itself, which Kubernetes says they cannot. expectVerdicts checks those probes.
		IgnoreLoopback: true,
	})
	for i, test := range generator.NewTestCaseGenerator(allowsDNS, inBlock.IP, namespaces, nil, nil).GenerateAllTestCases() {
		t.Run(fmt.Sprintf("%03d %s", i+1, strings.ReplaceAll(test.Description, "/", " ")), func(t *testing.T) {
			dialPodsThatLeaveTheirService(test)
			result := interpreter.ExecuteTestCase(test)
			if result.Err != nil {
				t.Fatal(result.Err)
			}
			for i, step := range result.Steps {
				expectVerdicts(t, i+1, step)
			}
		})
	}
	c.expectHealthy()
}

// dialPodsThatLeaveTheirService is for a step that takes away the label by which a Pod's Service selects it.
// That Service refuses all, whatever the policies do, so only the Pod's own address can tell.
func dialPodsThatLeaveTheirService(test *generator.TestCase) {
	for _, step := range test.Steps {
		for _, action := range step.Actions {
			change := action.SetPodLabels
			if change != nil && change.Labels["pod"] != change.Pod {
				byAddress := *step.Probe
				byAddress.Mode = generator.ProbeModePodIP
				step.Probe = &byAddress
			}
		}
	}
}

func expectVerdicts(t *testing.T, number int, step *connectivity.StepResult) {
	got := step.LastKubeProbe()
	if len(step.KubeProbes) > 1 {
		t.Logf("step %d was probed %d times", number, len(step.KubeProbes))
	}
	if !step.Passed(true) {
		t.Errorf("step %d, with the policies\n%s\nwanted\n%s\ngot\n%s",
			number, step.Policy.ExplainTable(), step.SimulatedProbe.RenderTable(), got.RenderTable())
	}
	for _, pod := range got.Wrapped.Froms {
		for port, result := range got.Get(pod, pod).JobResults {
			if result.Combined != probe.ConnectivityAllowed {
				t.Errorf("step %d: from %s to itself at %s: %s", number, pod, port, result.Combined)
			}
		}
	}
}

// withoutDNS puts each Service's cluster address in place of its name, as the lab has no DNS server.
// cyclonus can dial by address itself, but loses that of a Pod which a case adds or labels.
type withoutDNS struct {
	*kube.Kubernetes

	mu        sync.Mutex
	addresses map[string]string
}

func (k *withoutDNS) CreateService(service *corev1.Service) (*corev1.Service, error) {
	created, err := k.Kubernetes.CreateService(service)
	if err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.addresses[kube.QualifiedServiceAddress(created.Name, created.Namespace)] = created.Spec.ClusterIP
	return created, nil
}

func (k *withoutDNS) resolve(command []string) []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	resolved := slices.Clone(command)
	for name, address := range k.addresses {
		for i := range resolved {
			resolved[i] = strings.ReplaceAll(resolved[i], name, address)
		}
	}
	return resolved
}

func (k *withoutDNS) ExecuteRemoteCommand(namespace, pod, container string, command []string) (string, string, error, error) {
	stdout, stderr, commandErr, err := k.Kubernetes.ExecuteRemoteCommand(namespace, pod, container, k.resolve(command))
	if commandErr != nil {
		// cyclonus would log the exit status alone, with a stack trace.
		commandErr = fmt.Errorf("in %s/%s: %w: %.500s", namespace, pod, commandErr, stdout+stderr)
	}
	return stdout, stderr, commandErr, err
}
