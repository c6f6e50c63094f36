package attach

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDamagedPluginFilesAreFoundAndPutBack(t *testing.T) {
	dir := t.TempDir()
	files := installer{
		Installation: Installation{BinDir: dir + "/bin", ConfDir: dir + "/net.d", Socket: "/run/kiln.sock", ConfFile: "01-kiln.conflist"},
		program:      dir + "/program",
	}
	err := errors.Join(os.WriteFile(files.program, []byte("program"), 0o755), files.install(), files.check())
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		named  string
		damage func() error
	}{
		{files.plugin(), func() error { return os.Remove(files.plugin()) }},
		{files.plugin(), func() error { return os.Chmod(files.plugin(), 0o644) }},
		{files.plugin(), func() error { return os.WriteFile(files.plugin(), []byte("prog"), 0) }},
		{files.plugin(), func() error { return errors.Join(os.Remove(files.plugin()), os.Symlink(files.program, files.plugin())) }},
		{files.alias(), func() error { return os.Remove(files.alias()) }},
		{files.alias(), func() error { return errors.Join(os.Remove(files.alias()), os.Symlink("nowhere", files.alias())) }},
		{files.configuration(), func() error { return os.WriteFile(files.configuration(), []byte("{"), 0) }},
		{files.configuration(), func() error { return os.WriteFile(filepath.Join(files.BinDir, "portmap"), nil, 0o755) }},
		{files.configuration(), func() error { return errors.Join(os.RemoveAll(files.BinDir), os.RemoveAll(files.ConfDir)) }},
	} {
		err := c.damage()
		if err != nil {
			t.Fatal(err)
		}
		found := files.check()
		if found == nil || !strings.Contains(found.Error(), c.named) {
			t.Errorf("damage to %s is reported as: %v", c.named, found)
		}
		err = errors.Join(files.install(), files.check())
		if err != nil {
			t.Fatal(err)
		}
	}
}
