package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// programs are found in the packages by these patterns, and all go to /usr/bin.
var programs = []string{
	"usr/lib/openvswitch-switch/ovs-vswitchd", "usr/sbin/ovsdb-server", "usr/bin/ovsdb-tool", "usr/bin/ovsdb-client",
	"usr/bin/ovs-vsctl", "usr/bin/ovs-ofctl", "usr/bin/ovs-appctl", "usr/bin/ovs-dpctl",
	"usr/bin/ovn-nbctl", "usr/bin/ovn-sbctl", "usr/bin/ovn-trace", "usr/bin/ovn-appctl", "usr/bin/busybox",
}

var applets = []string{"cat", "chown", "cp", "grep", "ip", "kill", "ls", "mkdir", "mv", "ping", "ps", "rm", "sh", "sleep", "tar", "test"}

// A tree is the files of a layer, by their paths without the first slash.
type tree map[string]entry

// An entry with neither a source, a text nor a link is a directory.
type entry struct {
	source, text, link string
	mode               int64
}

// baseTree takes from the unpacked packages only the programs, and the libraries that those load.
func baseTree(packages string) (tree, error) {
	p := picker{packages: packages, files: tree{
		"bin": {link: "usr/bin"}, "var/run": {link: "../run"}, "run": {mode: 0o755}, "tmp": {mode: 0o1777},
		"etc/passwd": {text: "root:x:0:0::/:/bin/sh\nkiln:x:65532:65532::/:/bin/sh\n", mode: 0o644},
		"etc/group":  {text: "root:x:0:\nkiln:x:65532:\n", mode: 0o644},
		// With the packages' records, this tells a scanner whose advisories apply.
		"etc/os-release": {text: "ID=debian\nVERSION_ID=\"13\"\nVERSION_CODENAME=trixie\n", mode: 0o644},
	}}
	for _, name := range applets {
		p.files["usr/bin/"+name] = entry{link: "busybox"}
	}
	for _, pattern := range programs {
		err := p.addProgram(pattern, "usr/bin/"+path.Base(pattern))
		if err != nil {
			return nil, err
		}
	}
	_, err := p.add("usr/share/openvswitch/vswitch.ovsschema", "", 0o644)
	return p.files, err
}

type picker struct {
	packages string
	files    tree
}

// add also takes the record and the licence of the file's package. Without a target, the file keeps its path.
// It returns nothing for a file that the tree has already.
func (p picker) add(pattern, target string, mode int64) (source string, _ error) {
	matches, _ := filepath.Glob(filepath.Join(p.packages, "*", pattern))
	if len(matches) == 0 {
		return "", fmt.Errorf("no package in %s has %s", p.packages, pattern)
	}
	owner, place, _ := strings.Cut(strings.TrimPrefix(matches[0], filepath.Clean(p.packages)+"/"), "/")
	if target == "" {
		target = place
	}
	if _, isThere := p.files[target]; isThere {
		return "", nil
	}
	p.files[target] = entry{source: matches[0], mode: mode}
	p.files["var/lib/dpkg/status.d/"+owner] = entry{source: filepath.Join(p.packages, owner, "DEBIAN/control"), mode: 0o644}
	// A package's directory of documents may be a link to another's.
	documents := "usr/share/doc/" + owner
	holder, err := os.Readlink(filepath.Join(p.packages, owner, documents))
	if err != nil {
		holder = owner
	}
	p.files[documents+"/copyright"] = entry{source: filepath.Join(p.packages, holder, "usr/share/doc", holder, "copyright"), mode: 0o644}
	return matches[0], nil
}

func (p picker) addProgram(pattern, target string) error {
	const libraries = "usr/lib/*-linux-gnu/"
	source, err := p.add(pattern, target, 0o755)
	if source == "" {
		return err
	}
	file, err := elf.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	if section := file.Section(".interp"); section != nil {
		text, err := io.ReadAll(section.Open())
		if err != nil {
			return err
		}
		loader := strings.Trim(string(text), "/\x00")
		if _, err := p.add(libraries+path.Base(loader), loader, 0o755); err != nil {
			return err
		}
	}
	needed, err := file.ImportedLibraries()
	for _, name := range needed {
		if err == nil {
			err = p.addProgram(libraries+name, "")
		}
	}
	return err
}

// archive has no times or owners, so that the same files give the same layer.
func (t tree) archive() ([]byte, error) {
	whole := maps.Clone(t)
	for name := range t {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			whole[dir] = entry{mode: 0o755}
		}
	}
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(whole)) {
		err := whole[name].write(w, name)
		if err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}

func (e entry) write(w *tar.Writer, name string) (err error) {
	content := []byte(e.text)
	header := tar.Header{Name: name, Mode: e.mode, Linkname: e.link}
	switch {
	case e.link != "":
		header.Typeflag = tar.TypeSymlink
	case e.source != "":
		content, err = os.ReadFile(e.source)
	case e.text == "":
		header.Typeflag = tar.TypeDir
	}
	if err != nil {
		return err
	}
	header.Size = int64(len(content))
	if err := w.WriteHeader(&header); err != nil {
		return err
	}
	_, err = w.Write(content)
	return err
}
