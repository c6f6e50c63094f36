package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNestedCommandsGetPagesWithoutAGeneratorsMark(t *testing.T) {
	dir := t.TempDir()
	args := os.Args
	t.Cleanup(func() { os.Args = args })
	os.Args = []string{"manpages", dir}
	main()
	for _, name := range []string{"kiln.1", "kiln-status.1", "kiln-chassis-list.1"} {
		page, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil || !strings.Contains(string(page), `"kiln manual"`) || strings.Contains(string(page), "Auto generated") {
			t.Errorf("%s: %v\n%s", name, err, page)
		}
	}
}
