package lab

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"maps"
	"os"
	"os/exec"
	"slices"
)

// An Image is a container image with /busybox, and some more programs.
type Image struct {
	Name    string
	Command []string
	// Programs holds each one's content by its path, without the first slash.
	Programs map[string]string
}

// busyboxImage by default only waits, so it serves as the Pods' sandbox too.
var busyboxImage = Image{Name: "localhost/busybox:1", Command: []string{"/busybox", "sleep", "86400"}}

// imageArchive returns an image as `docker save` would write it.
func (l *Lab) imageArchive(image Image) string {
	path, err := exec.LookPath("busybox")
	l.Check(err)
	busybox, err := os.ReadFile(path)
	l.Check(err)
	programs := map[string]string{"busybox": string(busybox)}
	maps.Copy(programs, image.Programs)
	layer := l.archive(programs)
	command, err := json.Marshal(image.Command)
	l.Check(err)
	return l.archive(map[string]string{
		"layer.tar":     layer,
		"manifest.json": fmt.Sprintf(`[{"Config": "c.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, image.Name),
		"c.json": fmt.Sprintf(`{"architecture": "amd64", "os": "linux", "config": {"Cmd": %s},
			"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, command, sha256.Sum256([]byte(layer))),
	})
}

func (l *Lab) archive(files map[string]string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		l.Check(w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))}))
		_, err := w.Write([]byte(files[name]))
		l.Check(err)
	}
	l.Check(w.Close())
	return out.String()
}
