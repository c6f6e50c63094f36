package agent

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/objects"
)

func TestAHostThatDisagreesOnWhatIsLeftSaysSo(t *testing.T) {
	nothing, policies := objects.Left{}, objects.Left{Policies: true}
	for _, c := range []struct {
		own, inForce objects.Left
		mayDecide    bool
		want         string
	}{
		{own: policies, inForce: policies, mayDecide: true, want: "[]"},
		{own: nothing, inForce: policies, want: "[]"},
		{own: policies, inForce: nothing, want: "this host has policies, but the cluster leaves nothing"},
		{own: nothing, inForce: policies, mayDecide: true, want: "when this one takes over"},
	} {
		if got := fmt.Sprint(checkLeft(c.own, c.inForce, c.mayDecide)); !strings.Contains(got, c.want) {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}
