package ovsdb

import "context"

// Memory is a Conn to a database that nobody else has, and so it holds every lock. It is not safe for concurrent use.
type Memory struct{ Data *Snapshot }

// View implements Conn.
func (m *Memory) View() View { return View{Data: m.Data, Current: true, Complete: true, Locked: true} }

// Transact implements Conn.
func (m *Memory) Transact(ctx context.Context, ops ...Op) error {
	outcome := Execute(m.Data, ops, Env{NoResults: true, Holds: func(string) bool { return true }})
	if outcome.Err != nil {
		return outcome.Err
	}
	m.Data = outcome.Data
	return ctx.Err()
}

// SetWhere implements Conn.
func (*Memory) SetWhere(Where) {}

// Close implements Conn.
func (*Memory) Close() {}

// Open is an Opener of this one.
func (m *Memory) Open(Subscription) Conn { return m }
