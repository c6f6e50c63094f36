package attach

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/cni"
)

// Installation says where a container runtime looks for the plugin.
type Installation struct {
	BinDir, ConfDir, Socket string
	// ConfFile names the network configuration. Without it there is none.
	ConfFile string
	// Chain has the types of the plugins that follow kiln there.
	Chain []string
}

// keepInstalled installs the plugin once the host can take a workload, and from then on puts back what is removed or damaged.
func (s *Service) keepInstalled(ctx context.Context, store objects.Store) {
	for err := s.readinessToInstall(); err != nil; err = s.readinessToInstall() {
		s.Health.SetErr(Installed, err)
		if !wait.Pause(ctx, 5*readinessPoll) {
			return
		}
	}
	files := installer{Installation: s.Installation, program: "/proc/self/exe"}
	for {
		left, isDecided := store.View().Left()
		if isDecided {
			files.isLeft = left.DefaultNetwork
		}
		damage := files.check()
		if damage != nil {
			s.Health.SetErr(Installed, damage)
			damage = files.install()
		}
		s.Health.SetErr(Installed, damage)
		if !wait.Pause(ctx, collectInterval) {
			return
		}
	}
}

// readinessToInstall waits for the controller's word, as a configuration would take the default network from another plugin.
func (s *Service) readinessToInstall() error {
	_, store, err := s.readiness()
	if err != nil {
		return err
	}
	if _, isDecided := store.View().Left(); !isDecided {
		return errors.New("no controller has accepted the Subnet join yet")
	}
	return nil
}

type installer struct {
	Installation
	// isLeft means that the cluster's default network is another plugin's.
	isLeft  bool
	program string
	// sound is the plugin's file when it was last compared, which is costly.
	sound fileVersion
}

type fileVersion struct {
	inode   uint64
	size    int64
	changed syscall.Timespec
}

func (i *installer) plugin() string        { return filepath.Join(i.BinDir, "kiln") }
func (i *installer) alias() string         { return filepath.Join(i.BinDir, cni.Alias) }
func (i *installer) loopback() string      { return filepath.Join(i.BinDir, cni.Loopback) }
func (i *installer) configuration() string { return filepath.Join(i.ConfDir, i.ConfFile) }
func (i *installer) isConfigured() bool    { return i.ConfFile != "" && !i.isLeft }

const conflistSuffix, conflistStart = "-kiln.conflist", `{"cniVersion": "1.0.0", "name": "kiln", "plugins": [{"type": "kiln", "socket": `

// configurations returns those that kiln has written, under whichever name. An operator's own look different.
func (i *installer) configurations() (paths []string) {
	entries, _ := os.ReadDir(i.ConfDir)
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), conflistSuffix) {
			continue
		}
		path := filepath.Join(i.ConfDir, entry.Name())
		content, _ := os.ReadFile(path)
		if bytes.HasPrefix(content, []byte(conflistStart)) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (i *installer) staleConfigurations() []string {
	return slices.DeleteFunc(i.configurations(), func(path string) bool { return i.isConfigured() && path == i.configuration() })
}

func (i *installer) conflist() []byte {
	plugins := fmt.Sprintf(`%s%q}`, conflistStart, i.Socket)
	for _, name := range i.Chain {
		plugins += fmt.Sprintf(`, {"type": %q}`, name)
	}
	if _, err := os.Stat(filepath.Join(i.BinDir, "portmap")); err == nil {
		plugins += `, {"type": "portmap", "capabilities": {"portMappings": true}}`
	}
	return []byte(plugins + "]}\n")
}

// check returns what is missing or damaged.
func (i *installer) check() error {
	_, aliasErr := os.Stat(i.alias())
	_, loopbackErr := os.Lstat(i.loopback())
	damage := errors.Join(i.checkPlugin(), aliasErr, loopbackErr)
	if i.isConfigured() {
		damage = errors.Join(damage, compareFile(i.configuration(), i.conflist()))
	}
	for _, path := range i.staleConfigurations() {
		damage = errors.Join(damage, fmt.Errorf("%s is from other settings", path))
	}
	return damage
}

func (i *installer) checkPlugin() error {
	var info syscall.Stat_t
	err := syscall.Lstat(i.plugin(), &info)
	if err != nil {
		return fmt.Errorf("%s: %w", i.plugin(), err)
	}
	// Multus runs the plugin in a container, where a link would dangle.
	if info.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return fmt.Errorf("%s is not a regular file", i.plugin())
	}
	if info.Mode&0o100 == 0 {
		return fmt.Errorf("%s is not executable", i.plugin())
	}
	version := fileVersion{inode: info.Ino, size: info.Size, changed: info.Ctim}
	if version == i.sound {
		return nil
	}
	program, err := os.ReadFile(i.program)
	if err == nil {
		err = compareFile(i.plugin(), program)
	}
	if err == nil {
		i.sound = version
	}
	return err
}

// install writes the configuration last, as the kubelet takes that for a network that works.
func (i *installer) install() error {
	if i.checkPlugin() != nil {
		program, err := os.ReadFile(i.program)
		if err == nil {
			err = replaceFile(i.plugin(), program, 0o755)
		}
		if err != nil {
			return err
		}
	}
	// Attachments that were written for Kube-OVN name its plugin. Where that is still installed, it stays.
	_, err := os.Stat(i.alias())
	if err != nil {
		_ = os.Remove(i.alias()) // a link that dangles
		err = os.Symlink("kiln", i.alias())
	}
	// A link that is there may lead to a place which only the host sees.
	if _, missing := os.Lstat(i.loopback()); err == nil && missing != nil {
		err = os.Symlink("kiln", i.loopback())
	}
	if err == nil && i.isConfigured() && compareFile(i.configuration(), i.conflist()) != nil {
		err = replaceFile(i.configuration(), i.conflist(), 0o644)
	}
	if err != nil {
		return err
	}
	for _, path := range i.staleConfigurations() {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

func compareFile(path string, content []byte) error {
	present, err := os.ReadFile(path)
	if err == nil && !bytes.Equal(present, content) {
		return fmt.Errorf("%s is not as kiln writes it", path)
	}
	return err
}

func replaceFile(path string, content []byte, mode os.FileMode) error {
	fresh := filepath.Join(filepath.Dir(path), ".kiln-new")
	err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(fresh, content, mode), os.Chmod(fresh, mode))
	if err != nil {
		return err
	}
	return os.Rename(fresh, path)
}
