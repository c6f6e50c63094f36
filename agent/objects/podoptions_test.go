package objects

import "testing"

func TestKubernetesBandwidthIsReadInBits(t *testing.T) {
	const refused = -1
	for text, want := range map[string]int64{
		"": 0, "1k": 1, "10M": 10_000, "1.5G": 1_500_000, "1Mi": 1049, "2e6": 2000, "64000": 64, "1P": 1<<32 - 1,
		"999": refused, "2P": refused, "-1M": refused, "10Mbit": refused, "M": refused, "NaN": refused, "1e999": refused,
	} {
		pod := Meta{Namespace: "ns", Annotations: map[string]string{AnnotationEgressBandwidth: text}}
		got, err := pod.Bandwidth(Egress)
		if err != nil {
			got.Rate = refused
		}
		other, _ := pod.Bandwidth(Ingress)
		if got.Rate != want || want > 0 && got.Burst < 800 || other.Rate != 0 {
			t.Errorf("%q gives %+v and %+v, want the rate %d; %v", text, got, other, want, err)
		}
	}
}

func TestTheLowerOfTwoBandwidthsHolds(t *testing.T) {
	for standard, want := range map[string]int64{"2M": 2000, "9M": 5000} {
		pod := Meta{
			Namespace: "ns", Annotations: map[string]string{AnnotationIngressBandwidth: standard, annotationPrefix + "ingress_rate": "5"},
		}
		if got, err := pod.Bandwidth(Ingress); got.Rate != want {
			t.Errorf("%s beside 5 Mbit/s gives %+v, %v", standard, got, err)
		}
	}
}

func FuzzAnnotationsOfPodsAndHosts(f *testing.F) {
	for _, seed := range []string{"1.5G", "ns/blue", "1400,ext=9000", `[{"name": "a-n", "namespace": "ns", "uid": "u"}]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		pod := &Pod{
			Meta: Meta{Namespace: "ns", Annotations: map[string]string{AnnotationEgressBandwidth: text, AnnotationDefaultNetwork: text}},
		}
		if b, _ := pod.Bandwidth(Egress); b.Rate < 0 || b.Rate >= 1<<32 {
			t.Errorf("the rate is %d", b.Rate)
		}
		pod.OnDefaultNetwork("blue.ns.ovn", "blue")
		ParseStaticPods("n", text)
		ParseMTUs(text)
	})
}
