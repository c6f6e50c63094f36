package conformance

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/network-policy-api/apis/v1beta1"
	"sigs.k8s.io/network-policy-api/conformance/tests"
	"sigs.k8s.io/network-policy-api/conformance/utils/config"
	"sigs.k8s.io/network-policy-api/conformance/utils/suite"

	"kiln/e2e/eventually"
)

// policyAPICases has one more than the suite's own list, which forgets it.
func policyAPICases() []suite.ConformanceTest {
	forgotten := tests.CNPAdminTierIngressNamedPort
	cases := slices.DeleteFunc(slices.Clone(tests.ConformanceTests), func(c suite.ConformanceTest) bool {
		return c.ShortName == forgotten.ShortName
	})
	return append(cases, forgotten)
}

func TestNetworkPolicyAPI(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "registry.k8s.io/e2e-test-images/agnhost:2.45")
	log.SetLogger(klog.Background())
	kinds := runtime.NewScheme()
	c.lab.Check(scheme.AddToScheme(kinds))
	c.lab.Check(v1beta1.Install(kinds))
	objects, err := client.New(c.config, client.Options{Scheme: kinds})
	c.lab.Check(err)
	clientSet, err := kubernetes.NewForConfig(c.config)
	c.lab.Check(err)

	s := suite.New(suite.Options{
		Client: objects, ClientSet: clientSet, KubeConfig: *c.config, EnableAllSupportedFeatures: true,
		TimeoutConfig: config.TimeoutConfig{
			RequestTimeout: *silence, PokeTimeout: eventually.Patience, PokeInterval: 100 * time.Millisecond,
		},
	})
	s.Setup(t)
	c.expectPodsOnBothNodes(t)
	for _, test := range policyAPICases() {
		t.Run(test.ShortName, func(t *testing.T) {
			t.Cleanup(func() {
				if t.Skipped() {
					t.Error("the suite skipped this case")
				}
			})
			test.Run(t, s)
		})
	}
	c.expectHealthy()
}
