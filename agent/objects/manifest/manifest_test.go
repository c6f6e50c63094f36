package manifest_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/objects/manifest"
)

const (
	vpc    = "apiVersion: kubeovn.io/v1\nkind: Vpc\nmetadata:\n  name: shop\n"
	subnet = "apiVersion: kubeovn.io/v1\nkind: Subnet\nmetadata:\n  name: blue\nspec:\n"
)

func parse(t *testing.T, files map[string]string) (source objects.Source, faults string) {
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, f := range manifest.Read(dir).Parse(&source) {
		faults += strings.TrimPrefix(f.Place(), dir+"/") + ": " + f.Message + "\n"
	}
	return source, faults
}

func TestAFaultNamesItsLineAndKeepsWhatWasInForce(t *testing.T) {
	for text, want := range map[string]string{
		subnet + "  cidrBlock: 10.0.0.0/33": `a.yaml:6: Subnet "blue": spec.cidrBlock: ` +
			`"10.0.0.0/33" is not a network`,
		subnet + "  cidrblock: 10.0.0.0/24": `a.yaml:6: Subnet "blue": spec.cidrblock: ` +
			`there is no such field`,
		subnet + "  cidrBlock: 10.0.0.0/24\n  excludeIps:\n  - 10.0.0.9\n  - x": `a.yaml:9: Subnet "blue": spec.excludeIps[1]`,
		subnet + "  cidrBlock: 10.0.0.0/24\n  excludeIps: 10.0.0.9": `a.yaml:7: Subnet "blue": spec.excludeIps: ` +
			`expected a list`,
		subnet + "  cidrBlock: 10.0.0.0/24\n  private: \"true\"": `a.yaml:7: Subnet "blue": spec.private: ` +
			`expected true or false`,
		subnet + "  cidrBlock: 10.0.0.0/24\n  cidrBlock: 10.1.0.0/24": `a.yaml:7: Subnet "blue": spec.cidrBlock: ` +
			`is given twice`,
		subnet + "  cidrBlock: 10.0.0.0/24\n  gateway: 10.1.0.1": `a.yaml:7: Subnet "blue": spec.gateway: ` +
			`10.1.0.1 is outside`,
		subnet + "\tcidrBlock: 10.0.0.0/24":            `a.yaml:6: found character`,
		strings.Replace(subnet, "Subnet", "Subnte", 1): `a.yaml:2: the kind "Subnte"`,
		strings.Replace(subnet, "kubeovn.io/v1", "v1",
			1) + "  cidrBlock: 10.0.0.0/24": `a.yaml:1: Subnet "blue": apiVersion: expected kubeovn.io/v1`,
		subnet + "  cidrBlock: 10.0.0.0/24\n  mtu: \"1400\"": `a.yaml:7: Subnet "blue": spec.mtu: ` +
			`expected a number`,
		subnet + "  cidrBlock: \"10.0.": "a.yaml:6: found unexpected end",
		"just words":                    "a.yaml:1: an object needs a kind",
	} {
		source, faults := parse(t, map[string]string{"a.yaml": text + "\n", "b.yaml": vpc})
		if !strings.HasPrefix(faults, want) {
			t.Errorf("got  %swant %s", faults, want)
		}
		if len(source.Manifests) != 1 || len(source.BrokenFiles)+len(source.Invalid) != 1 {
			t.Errorf("%s: got %+v", want, source)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	list := "{\r\n\t" + `"kind": "List", "items": [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "web", ` +
		`"resourceVersion": "7"}, "status": {}}]}`
	text := "\ufeff---\n# nothing\n---\n" + vpc + "---\n\ufeff" + subnet +
		"  cidrBlock: 10.0.0.0/24, FD00::/64\n  natOutgoing: false\n---\n"
	source, faults := parse(t, map[string]string{
		"a.yml": strings.ReplaceAll(text, "\n", "\r\n"), "b.json": list, ".a.yml.swp": "\x00", "a.yml~": vpc, "#a.yml#": vpc, "4913": "",
		"empty.yaml": "",
	})
	if len(source.Manifests) != 3 || faults != "" {
		t.Errorf("got %d objects, and %s", len(source.Manifests), faults)
	}
	manifest.Read(t.TempDir() + "/absent").Parse(&source)
	if !source.Unreadable {
		t.Error("a missing directory counts as an empty one")
	}
}

func TestAnAliasStandsForItsValueAndADateForItsText(t *testing.T) {
	source, faults := parse(t, map[string]string{"a.yaml": `kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: &ns shop, labels: {since: 2026-01-31}}}
- &policy {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: a, namespace: *ns}, spec: {podSelector: {}}}
- {<<: *policy, metadata: {name: b, namespace: null}}`})
	var keys []string
	for _, d := range source.Manifests {
		keys = append(keys, d.Object.Key().Path()+d.Object.Metadata().Labels["since"])
	}
	if fmt.Sprint(keys) != "[shop2026-01-31 shop/a default/b]" {
		t.Errorf("got %v, and %s", keys, faults)
	}
}

func TestAFileCountsOnlyOnceItsWriterHasClosedIt(t *testing.T) {
	dir, events := t.TempDir(), manifest.NewEvents()
	defer events.Close()
	expect := func(when string, declared, kept int) {
		t.Helper()
		var source objects.Source
		d := manifest.Read(dir)
		d.HoldUnfinished(nil, events)
		d.Parse(&source)
		if len(source.Manifests) != declared || len(source.BrokenFiles) != kept {
			t.Errorf("%s: %+v", when, source)
		}
	}
	begin := func(name string) *os.File {
		file, err := os.Create(filepath.Join(dir, name))
		if err == nil {
			_, err = file.WriteString(vpc)
		}
		if err != nil {
			t.Fatal(err)
		}
		return file
	}
	file := begin("a.yaml")
	expect("a file that was begun before the watch removes nothing", 1, 1)
	file.Close()
	expect("once it is closed", 1, 0)
	file = begin("a.yaml")
	defer file.Close()
	expect("while it is written again", 0, 1)
	begin(".next").Close()
	if err := os.Rename(filepath.Join(dir, ".next"), filepath.Join(dir, "a.yaml")); err != nil {
		t.Fatal(err)
	}
	expect("once another is renamed into its place", 1, 0)
}

func TestALinkThatIsSwappedGivesAllOldOrAllNew(t *testing.T) {
	top := t.TempDir()
	link, versions := filepath.Join(top, "current"), []string{t.TempDir(), t.TempDir()}
	for i, dir := range versions {
		for _, name := range []string{"a", "b", "c"} {
			if err := os.WriteFile(filepath.Join(dir, name+".yaml"), []byte(strings.Replace(vpc, "shop", fmt.Sprint(name, i), 1)),
				0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	swap := func(i int) {
		if err := errors.Join(os.Symlink(versions[i%2], link+".new"), os.Rename(link+".new", link)); err != nil {
			t.Error(err)
		}
	}
	swap(0)
	var swapper sync.WaitGroup
	defer swapper.Wait()
	swapper.Go(func() {
		for i := range 2000 {
			swap(i)
		}
	})
	for range 200 {
		source, names := objects.Source{}, ""
		manifest.Read(link).Parse(&source)
		for _, d := range source.Manifests {
			names += d.Object.Key().Name
		}
		if names != "a0b0c0" && names != "a1b1c1" {
			t.Fatalf("got %q", names)
		}
	}
}

func FuzzManifest(f *testing.F) {
	examples, _ := filepath.Glob("../../../config/examples/*/*.yaml")
	for _, path := range examples {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		for document := range strings.SplitSeq(string(text), "\n---\n") {
			f.Add(document)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, fault := range manifest.Of("a.yaml", []byte(text)).Parse(new(objects.Source)) {
			if fault.File != "a.yaml" || fault.Message == "" {
				t.Errorf("the fault %+v lacks its file or its cause", fault)
			}
		}
	})
}
