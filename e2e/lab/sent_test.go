package lab_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"kiln/e2e/lab"
	"kiln/e2e/stock"
)

// verdict keeps the failure of a check, in place of the test.
type verdict struct {
	*testing.T
	failure string
}

func (v *verdict) Fatalf(format string, args ...any) {
	v.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

// of returns how some steps fail, or nothing.
func (v *verdict) of(steps func()) string {
	v.failure = ""
	done := make(chan struct{})
	go func() {
		defer close(done)
		steps()
	}()
	<-done
	return v.failure
}

func TestAProbeThatIsNeverSentFailsItsCheck(t *testing.T) {
	const target = "203.0.113.9"
	for name, damage := range map[string]func(*lab.Workload){
		"nothing":  nil,
		"no route": func(w *lab.Workload) { w.IP("route del default") },
		"no address": func(w *lab.Workload) {
			w.IP("addr flush dev eth0", "route add default dev eth0")
		},
		"link down": func(w *lab.Workload) { w.IP("link set eth0 down") },
		"no carrier": func(w *lab.Workload) {
			w.IP("link add near up type veth peer name far", "route replace default dev near")
		},
		"no namespace": func(w *lab.Workload) { w.Delete() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stock.NeedRoot(t)
			v := &verdict{T: t}
			var w, other *lab.Workload
			failure := v.of(func() {
				network := lab.Open(v, "").Management()
				w, other = network.Outsider("w", "192.0.2.1/24").Via("192.0.2.2"), network.Outsider("other", "192.0.2.2/24")
				other.Sysctl("ipv4/ip_nonlocal_bind", "1")
				if damage != nil {
					damage(w)
				}
			})
			if failure != "" {
				t.Fatal(failure)
			}
			for check, steps := range map[string]func(){
				"CannotPing":  func() { w.CannotPing(target) },
				"Delivers":    func() { w.Delivers("0.0.0.0", other, target) },
				"KeepSending": func() { w.KeepSending(other, target+":9")() },
			} {
				if failure := v.of(steps); (failure == "") != (damage == nil) {
					t.Errorf("%s ends with %q", check, failure)
				}
			}
			want := "not sent"
			if damage == nil {
				want = "silence"
			}
			got := w.Ask("udp " + target + ":9")
			if !strings.HasPrefix(got, want) {
				t.Errorf("Ask returns %q", got)
			}
		})
	}
}
