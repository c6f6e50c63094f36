package diagnose

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"kiln/agent/health"
	"kiln/config"
)

func (r *Report) mentions(text string, isWarning bool) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool {
		return f.Warning == isWarning && strings.Contains(f.Where+": "+f.Cause, text)
	})
}

func TestAFloodOfProblemsIsCutOpenlyAndFairly(t *testing.T) {
	role := health.Report{Role: "controller", Ready: true}
	for i := range 1000 {
		role.Problems = append(role.Problems, health.Problem{Subject: fmt.Sprintf(`Service "loud/s%d"`, i), Message: "it is invalid"})
	}
	role.Problems = append(role.Problems,
		health.Problem{Subject: `Service "quiet/web"`, Message: "it is invalid"},
		health.Problem{Subject: `Subnet "a"`, Message: "a field is without effect", Severity: health.Notice})
	r := Host{Name: "a", Roles: []health.Report{role}}.Examine()
	if !r.mentions("quiet/web", false) || !r.mentions("901 more faults", false) || !r.mentions("without effect", true) {
		t.Errorf("got %+v", r.Findings)
	}
}

func TestOnlyWhatAFaultExplainsIsLeftOut(t *testing.T) {
	unready := func(name string) health.Report {
		return health.Report{Role: name, Conditions: []health.Condition{{Name: "Connected", Message: "no"}}}
	}
	r := Host{Name: "a", Switch: errors.New("timeout"), Roles: []health.Report{unready("northd"), unready("node")}}.Examine()
	if !r.Has(OpenVSwitch) || !r.mentions("role northd", false) || r.mentions("role node", false) {
		t.Errorf("got %+v", r.Findings)
	}
	for role, explains := range map[config.Role]bool{config.RoleNode: true, config.RoleController: false} {
		r = Report{Findings: []Finding{{Check: Tunnel, Where: "a", Peer: "b"}, {Check: Readiness, Where: "b", Role: role}}}
		r.Tidy()
		if r.Has(Tunnel) == explains {
			t.Errorf("with the role %s not ready: %+v", role, r.Findings)
		}
	}
}
