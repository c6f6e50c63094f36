package attach

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"kiln/cni"
)

// Installation says where a container runtime looks for the plugin.
type Installation struct{ BinDir, ConfDir, Socket string }

// install writes the configuration last, as the kubelet takes that for a network that works.
func (i Installation) install() error {
	program, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	// A package's link to this very program stays as it is.
	if err := replaceFile(filepath.Join(i.BinDir, "kiln"), program, 0o755); err != nil {
		return err
	}
	// Attachments that were written for Kube-OVN name its plugin. Where that is still installed, it stays.
	if err := os.Symlink("kiln", filepath.Join(i.BinDir, cni.Alias)); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	plugins := fmt.Sprintf(`{"type": "kiln", "socket": %q}`, i.Socket)
	if _, err := os.Stat(filepath.Join(i.BinDir, "portmap")); err == nil {
		plugins += `, {"type": "portmap", "capabilities": {"portMappings": true}}`
	}
	return replaceFile(filepath.Join(i.ConfDir, "01-kiln.conflist"), fmt.Appendf(nil, `{"cniVersion": "1.0.0", "name": "kiln", "plugins": [%s]}`+"\n", plugins), 0o644)
}

func replaceFile(path string, content []byte, mode os.FileMode) error {
	if present, _ := os.ReadFile(path); bytes.Equal(present, content) {
		return nil
	}
	fresh := filepath.Join(filepath.Dir(path), ".kiln-new")
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(fresh, content, mode)); err != nil {
		return err
	}
	return os.Rename(fresh, path)
}
