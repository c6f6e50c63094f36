package guide

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const root = "../.."

// read returns the files below some directories that end in a suffix, by their paths.
func read(t *testing.T, suffix string, places ...string) map[string]string {
	files := map[string]string{}
	for _, place := range places {
		err := filepath.WalkDir(filepath.Join(root, place), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, suffix) {
				return err
			}
			text, err := os.ReadFile(path)
			files[path] = string(text)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func manual(t *testing.T) map[string]string {
	return read(t, ".md", "docs", "README.md", "CHANGELOG.md", "CONTRIBUTING.md")
}

var (
	fenced       = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	link         = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchors = regexp.MustCompile(`[^\w -]`)
)

func anchorsOf(markdown string) map[string]bool {
	anchors := map[string]bool{"": true}
	for _, found := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(markdown, ""), -1) {
		anchors[strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-")] = true
	}
	return anchors
}

func TestEachLinkLeadsSomewhere(t *testing.T) {
	pages := manual(t)
	for path, text := range pages {
		for _, found := range link.FindAllStringSubmatch(fenced.ReplaceAllString(text, ""), -1) {
			if strings.Contains(found[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(found[1], "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			_, err := os.Stat(target)
			if err != nil || !anchorsOf(pages[target])[anchor] {
				t.Errorf("%s: %s leads nowhere", path, found[1])
			}
		}
	}
}

func TestTheReadmeListsEachPage(t *testing.T) {
	pages := manual(t)
	for path := range pages {
		name := strings.TrimPrefix(path, root+"/")
		if name != "README.md" && !strings.Contains(pages[root+"/README.md"], "("+name+")") {
			t.Errorf("it lacks %s", name)
		}
	}
}

func TestSomeScenarioFollowsEachConsoleBlock(t *testing.T) {
	sources := read(t, ".go", "e2e")
	for path, text := range manual(t) {
		var followers string
		for _, source := range sources {
			if strings.Contains(source, strconv.Quote(filepath.Base(path))) {
				followers += source
			}
		}
		for _, b := range blocksOf(text) {
			if b.language == "console" && !strings.Contains(followers, strconv.Quote(b.heading)) {
				t.Errorf("%s: no scenario follows %q", path, b.heading)
			}
		}
	}
}
