package enforcement

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"kiln/agent/objects"
)

func TestSubjectsLeadToRowsAndObjects(t *testing.T) {
	const id = "3b4a8467-40b0-88db-be08-294043c6aff1"
	for subject, want := range map[string][]Ref{
		`Service "ns/web"`:          {"Service/ns/web"},
		`Port_Binding "web.ns"`:     {"=web.ns"},
		`Port_Binding "cr-outside"`: {"=outside"},
		"ACL " + id:                 {"#3b4a8467"},
		"Logical_Flow " + id + " (for the Northbound row 041d08d2), a flow of priority 1": {"#041d08d2"},
		"the host's own network": nil,
	} {
		if got := refsIn(subject); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", subject, got, want)
		}
	}
}

func TestATenantsFloodStaysBoundedAndHidesNoOther(t *testing.T) {
	found := causes{"Service/quiet/web": "the table is full", "Subnet/zzz": "it has no route"}
	for i := range 5000 {
		found.add(Ref(fmt.Sprint("Service/loud/s", i)), fmt.Sprintf("its port %d is refused", i))
	}
	faults := found.byObject()
	want := map[objects.Key]string{
		objects.KindService.At("quiet/web"): "the table is full", objects.KindSubnet.Named("zzz"): "it has no route",
		AllOf("loud"): crowdedCause,
	}
	if fmt.Sprint(faults) != fmt.Sprint(want) {
		t.Errorf("got %v", faults)
	}
}

func TestAFloodOfRowsFitsAReport(t *testing.T) {
	found := causes{"#ffffffff": "the table is full"}
	for i := range 2 * mostRows {
		found.add(Ref(fmt.Sprintf("#%08x", i)), fmt.Sprintf("the match %d is too large", i))
	}
	report := ParseReport(Report{Faults: found.summarize(mostRows)}.String())
	listed := causesIn(report.Faults)
	if report.Obstacle != "" || len(listed) != mostRows || len(report.Faults) > mostCauses || listed["#ffffffff"] != "the table is full" {
		t.Errorf("%q; %d rows under %d causes; the rare one has %q", report.Obstacle, len(listed), len(report.Faults), listed["#ffffffff"])
	}
}

func TestAHostsTextIsHeldToTheLimits(t *testing.T) {
	long := "two\nlines\x1b[2J" + strings.Repeat("é", 1000)
	report := ParseReport(Report{
		Obstacle: long, Silent: make([]string, 1000), Faults: []Fault{{Cause: long, Subjects: []Ref{"Subnet/a"}}},
	}.String())
	for _, text := range []string{report.Obstacle, causesIn(report.Faults)["Subnet/a"]} {
		if len(text) > longestCause || !strings.HasPrefix(text, "two lines [2Jé") {
			t.Errorf("got %q", text)
		}
	}
	if len(report.Silent) != mostSilent {
		t.Errorf("it accuses %d", len(report.Silent))
	}
	for _, text := range []string{"{", strings.Repeat(" ", longestReport) + "{}"} {
		if ParseReport(text).Obstacle == "" {
			t.Errorf("%.10q passes for a healthy host's", text)
		}
	}
}

func FuzzParseReport(f *testing.F) {
	f.Add(`{"obstacle": "x", "faults": [{"cause": "y", "subjects": ["Service/a/b", "#00", "Interface/a/b/c", "/"]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		faults := new(owners).trace(causesIn(ParseReport(text).Faults)).byObject()
		if len(faults) > mostObjects {
			t.Errorf("%d faults", len(faults))
		}
	})
}
