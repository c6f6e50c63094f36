package diagnose

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"kiln/agent/health"
	"kiln/agent/objects"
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

func TestAnAssertionHasRemediesOfItsOwn(t *testing.T) {
	assertion := objects.KindAssertion.Named("a").String()
	for problem, want := range map[health.Problem]string{
		{Subject: assertion, Message: objects.BrokenPrefix + "a → b"}:           "`kiln trace` on that connection",
		{Subject: assertion, Message: objects.NotCheckedPrefix + "why"}:         "nothing says that the Assertion holds",
		{Subject: assertion, Message: "spec.to[0] selects nothing"}:             "correct the Assertion's spec",
		{Subject: `Subnet "a"`, Message: objects.BrokenPrefix + "someone else"}: "correct it, or the host",
	} {
		problem.Severity = health.Fault
		var r Report
		r.addProblems([]health.Problem{problem}, "", "", "")
		if len(r.Findings) != 1 || !strings.Contains(r.Findings[0].Remedy, want) {
			t.Errorf("%+v: got %+v", problem, r.Findings)
		}
	}
}
