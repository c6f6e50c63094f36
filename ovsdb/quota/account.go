package quota

import (
	"fmt"
	"sync"
)

// An Account counts the memory that is held for someone. It is safe for concurrent use.
type Account struct {
	// Name completes "the limit of 1 MiB for".
	Name  string
	Limit int
	// Parent, if set, is also charged with all beyond Allowance. So small uses go on while it is exhausted.
	Parent    *Account
	Allowance int

	mu     sync.Mutex
	used   int
	closed bool
}

// Take charges the account, or returns an error that names the limit in the way.
// A negative amount always succeeds.
func (a *Account) Take(bytes int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return nil
	}
	return a.take(bytes)
}

func (a *Account) take(bytes int) error {
	if bytes > 0 && a.used+bytes > a.Limit {
		return fmt.Errorf("over the limit of %s for %s", Size(a.Limit), a.Name)
	}
	passed := max(0, a.used+bytes-a.Allowance) - max(0, a.used-a.Allowance)
	if a.Parent != nil && passed != 0 {
		if err := a.Parent.Take(passed); err != nil {
			return err
		}
	}
	a.used += bytes
	return nil
}

// Give returns what was taken.
func (a *Account) Give(bytes int) { _ = a.Take(-bytes) }

// Close returns all that was taken. Later calls have no effect.
func (a *Account) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.take(-a.used)
	a.closed = true
}
