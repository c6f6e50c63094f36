// Image writes kiln's container image as an OCI archive. config/packaging/image runs it.
//
//	image ARCHIVE NAME [ARCH KILN PACKAGES]...
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"log"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 6 || len(os.Args)%3 != 0 {
		log.Fatal("usage: image ARCHIVE NAME [ARCH KILN PACKAGES]...")
	}
	err := build(os.Args[1], os.Args[2], os.Args[3:])
	if err != nil {
		log.Fatal(err)
	}
}

func build(archive, name string, parts []string) error {
	index := v1.ImageIndex(empty.Index)
	for part := range slices.Chunk(parts, 3) {
		platform := v1.Platform{OS: "linux", Architecture: part[0]}
		image, err := imageOf(platform, part[1], part[2])
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	dir, err := os.MkdirTemp("", "kiln-image")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	err = path.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name,
	}))
	if err != nil {
		return err
	}
	out, err := os.Create(archive)
	if err != nil {
		return err
	}
	w := tar.NewWriter(out)
	return errors.Join(w.AddFS(os.DirFS(dir)), w.Close(), out.Close())
}

// imageOf gives kiln a layer of its own, so that an upgrade fetches only that.
func imageOf(platform v1.Platform, kiln, packages string) (v1.Image, error) {
	base, err := baseTree(packages)
	if err != nil {
		return nil, err
	}
	own := tree{"usr/bin/kiln": {source: kiln, mode: 0o755}, "usr/bin/kubectl-ko": {link: "kiln"}}
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.ConfigFile(image, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/usr/bin/kiln"}, Env: []string{"PATH=/usr/bin"}},
	})
	for _, files := range []tree{base, own} {
		if err != nil {
			return nil, err
		}
		image, err = withLayer(image, files)
	}
	return image, err
}

func withLayer(image v1.Image, files tree) (v1.Image, error) {
	content, err := files.archive()
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}
