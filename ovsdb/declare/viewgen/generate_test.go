package main

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestGeneratedCodeIsUpToDate(t *testing.T) {
	checked := 0
	err := filepath.WalkDir("../../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".schema" {
			return nil
		}
		dir := filepath.Dir(path)
		want, err := generate(filepath.Base(dir), path)
		if err != nil {
			return err
		}
		if got, err := os.ReadFile(filepath.Join(dir, output)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is out of date: run go generate in %s", output, dir)
		}
		checked++
		return nil
	})
	if err != nil || checked < 2 {
		t.Errorf("checked %d declarations: %v", checked, err)
	}
}

func TestColumnNames(t *testing.T) {
	for name, want := range map[string]string{
		"external_ids":   "ExternalIDs",
		"nb_cfg":         "NBCfg",
		"dhcpv4_options": "DHCPv4Options",
		"from-lport":     "FromLport",
		"table":          "TableColumn",
	} {
		if got := columnName(name); got != want {
			t.Errorf("columnName(%q) = %q, want %q", name, got, want)
		}
	}
}
