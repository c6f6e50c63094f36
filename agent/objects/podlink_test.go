package objects

import (
	"testing"
	"time"
)

func TestEachInterfaceHasItsOwnImpairment(t *testing.T) {
	pod := &Pod{Meta: Meta{Name: "web", Namespace: "shop", Annotations: map[string]string{
		AnnotationLatency: "2.5", "blue.shop.ovn.kubernetes.io/loss": "10", "blue.shop.ovn.kubernetes.io/limit": "50",
	}}}
	for port, want := range map[string]Impairment{
		"web.shop":               {Latency: 2500 * time.Microsecond, Limit: usualQueueLimit},
		"web.shop.blue.shop.ovn": {Loss: 10, Limit: 50},
		"web.shop.red.shop.ovn":  {},
	} {
		got, err := pod.AtPort(port).Impairment()
		if got != want || err != nil {
			t.Errorf("%s has %+v, %v", port, got, err)
		}
	}
}

func FuzzImpairment(f *testing.F) {
	for _, text := range []string{"", "100", "-1", "NaN", "1e9", "0.5", "10001"} {
		f.Add(text, text, text)
	}
	f.Fuzz(func(t *testing.T, delay, limit, loss string) {
		pod := &Pod{Meta: Meta{Annotations: map[string]string{
			AnnotationLatency: delay, AnnotationJitter: delay, AnnotationQueueLimit: limit, AnnotationLoss: loss,
		}}}
		got, _ := pod.Impairment()
		isBounded := 0 <= got.Latency && got.Latency <= 10*time.Second && 0 <= got.Loss && got.Loss <= 100 &&
			0 < got.Limit && got.Limit <= MostDelayedPackets
		if got != (Impairment{}) && !isBounded {
			t.Errorf("%+v is beyond the limits", got)
		}
	})
}
