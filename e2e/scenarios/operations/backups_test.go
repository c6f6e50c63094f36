package operations

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"kiln/agent/backup"
	"kiln/e2e/fixture"
	"kiln/e2e/guide"
	"kiln/e2e/lab"
)

func TestScheduledBackupsRestoreAndAFullDiskIsAFault(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Host("a")
	dir := h.Path("backups")
	l.Check(os.Mkdir(dir, 0o700))
	l.Run("mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", dir)
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	flags := []string{"--role=db,northd,controller", "--backup-interval=1s", "--backup-keep=2", "--backup-dir", dir}
	h.StartKiln(flags...)
	h.AwaitReady()
	h.Stock("ovn-nbctl --wait=sb ls-add precious")
	h.AwaitOutput("status", "MiB free that leave room for the database too")
	if _, err := h.TryKiln("status --check"); err == nil || len(fixture.Must(os.ReadDir(dir))) > 0 {
		t.Error("without room, there is no fault, or something is written")
	}

	l.Run("mount", "-o", "remount,size=1g", dir)
	var list []backup.Backup
	awaitBackups := func(count, leastSerial int) {
		l.Await(func() error {
			err := json.Unmarshal([]byte(h.Kiln("db backups -o json")), &list)
			if err == nil && (len(list) != count || list[count-1].Serial < leastSerial) {
				err = fmt.Errorf("the backups are %+v", list)
			}
			return err
		})
	}
	awaitBackups(2, 3)
	expectText(t, h.Kiln("status --check"), "The newest backup is of", dir)
	h.Agent.Stop()
	old := fixture.Must(backup.List(dir))
	last := old[len(old)-1]
	expectText(t, l.Run("stat", "-c", "%a", last.Path, last.Path+"/Kiln.db"), "700\n600")
	expectText(t, h.Stock("ovsdb-tool show-log -m %s/OVN_Northbound.db", last.Path), "written by kiln")
	expectText(t, h.Kiln("db backups "+dir), last.Path)

	t.Log("the last one of a cluster that was wiped stays, and brings it back")
	l.Check(os.RemoveAll(h.Path("data")))
	h.StartKiln()
	h.AwaitReady()
	awaitBackups(3, last.Serial+3)
	expectText(t, h.Kiln("db backups"), "from before the data was lost")
	expectText(t, h.Stock("ovn-nbctl ls-list"), "!precious")
	guide.Open(l, "recovery.md").With("/var/backups/today", last.Path).Follow("Scheduled backups", "Restore a backup")
	expectText(t, h.Stock("ovn-nbctl ls-list"), "precious")

	h.Agent.Stop()
	h.StartKiln("--config", h.Write("kiln.yaml", "role: db\nbackup-interval: 0\n"))
	h.AwaitReady()
	expectText(t, h.Kiln("status"), "!backup is", "!backup yet")
}
