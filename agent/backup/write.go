package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	json "github.com/go-json-experiment/json/v1"
	"golang.org/x/sys/unix"

	"kiln/ovsdb"
	"kiln/ovsdb/stockfile"
	"kiln/raft"
)

// A backup leaves this much of its disk free, and twice its own size, which is room for Raft's log and its next snapshot.
const leastReserve = 256 << 20

// write makes the backup of a label that lacks only its files. It works in scratch, which the caller removes.
func write(ctx context.Context, dir, scratch string, label Label, databases []*ovsdb.Snapshot) (Backup, error) {
	var images []stockfile.Image
	for _, data := range databases {
		image := stockfile.NewImage(data)
		file := File{Name: data.Schema().Name + ".db", Bytes: image.Size()}
		for _, t := range data.Schema().Tables {
			file.Rows += data.Len(t.Name)
		}
		images = append(images, image)
		label.Files = append(label.Files, file)
	}
	_, size := label.Size()
	err := checkRoom(dir, size)
	if err != nil {
		return Backup{}, err
	}
	err = os.Mkdir(scratch, 0o700)
	if err != nil {
		return Backup{}, err
	}
	for i, file := range label.Files {
		err = writeDatabase(ctx, filepath.Join(scratch, file.Name), images[i], databases[i])
		if err != nil {
			return Backup{}, err
		}
	}
	err = writeSynced(filepath.Join(scratch, labelFile), func(w io.Writer) error { return json.NewEncoder(w).Encode(label) })
	if err == nil {
		err = raft.SyncDirectories(scratch)
	}
	b := Backup{Path: filepath.Join(dir, label.dirName()), Label: label}
	if err == nil {
		err = os.Rename(scratch, b.Path)
	}
	if err != nil {
		return Backup{}, err
	}
	return b, raft.SyncDirectories(dir, filepath.Dir(dir))
}

func checkRoom(dir string, size int64) error {
	const mebibyte = 1 << 20
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	if err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	needed := uint64(leastReserve + 3*size)
	// A file system without a size reports no blocks at all.
	if disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < needed {
		return fmt.Errorf("its disk has less than the %d MiB free that leave room for the database too", needed/mebibyte+1)
	}
	return nil
}

func writeDatabase(ctx context.Context, path string, image stockfile.Image, data *ovsdb.Snapshot) error {
	err := writeSynced(path, func(w io.Writer) error {
		_, err := image.WriteTo(w)
		return err
	})
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// What is checked should come from the disk, and not from the kernel's cache.
	_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
	// Closing the file ends a long check when kiln stops.
	defer context.AfterFunc(ctx, func() { file.Close() })()
	err = stockfile.Verify(file, data)
	if err != nil {
		return fmt.Errorf("%s does not read back as it was written: %w", filepath.Base(path), err)
	}
	return nil
}

func writeSynced(path string, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = fill(file)
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
