package health

import "time"

// ChangesWritten is the condition of a role that computes and writes.
const ChangesWritten = "ChangesWritten"

const (
	// failurePatience outlasts an election, and a race with another writer.
	failurePatience = 3 * time.Second
	// lockPatience keeps an instance whose lock is on its way from passing for a standby.
	lockPatience = 300 * time.Millisecond
)

// Writes keeps ChangesWritten: it holds once the first computation is written, and not while writes keep failing.
// It belongs to the role's goroutine.
type Writes struct {
	role         *Role
	hasWritten   bool
	failingSince time.Time
	lockDue      time.Time
}

// NewWrites declares the condition, which does not hold yet.
func (r *Role) NewWrites() *Writes {
	r.Set(ChangesWritten, false, "it has not computed yet")
	return &Writes{role: r}
}

// StandBy records a computation that is another instance's to write. It returns when to call it again, or zero.
func (w *Writes) StandBy() (due time.Time) {
	if w.lockDue.IsZero() {
		w.lockDue = time.Now().Add(lockPatience)
	}
	if !w.hasWritten && time.Now().Before(w.lockDue) {
		return w.lockDue
	}
	w.hold()
	return time.Time{}
}

func (w *Writes) hold() {
	w.failingSince = time.Time{}
	w.role.Set(ChangesWritten, true, "")
}

// Record takes the outcome of a round's writes.
func (w *Writes) Record(err error) {
	if err == nil {
		w.hasWritten = true
		w.hold()
		return
	}
	if w.failingSince.IsZero() {
		w.failingSince = time.Now()
	}
	if !w.hasWritten || time.Since(w.failingSince) >= failurePatience {
		w.role.Set(ChangesWritten, false, "its writes fail: "+err.Error())
	}
}
