package inpod

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"

	"kiln/agent"
	"kiln/ovsdb/trust"
)

// Central runs the roles db, northd and controller until ctx ends.
func Central(ctx context.Context, process Process) error {
	return withPod(ctx, process, func(ctx context.Context, p *pod) error {
		ca := &authority{pod: p}
		err := p.retry(ctx, "the authority", func() error {
			err := ca.read(ctx)
			if err != nil && p.hasUsableFiles() {
				return nil
			}
			if err != nil {
				return err
			}
			return ca.tend(ctx)
		})
		if err != nil {
			return err
		}
		settings, err := p.networks(ctx)
		if err != nil {
			return err
		}
		if err := p.retry(ctx, "the database", func() error { return p.prepareDisk(ctx) }); err != nil {
			return err
		}
		settings["role"] = "db,northd,controller"
		settings["name"] = memberName(p.node)
		settings["raft-addr"] = netip.AddrPortFrom(p.address, raftPort).String()
		settings["sb-listen"] = listenerAt(p.address, southboundPort)
		p.addTLS(settings)
		err = p.runCentral(ctx, settings, agent.Companion{Vet: vetPeers, Run: ca.accompany})
		if errors.Is(err, errLeave) {
			return errors.Join(err, p.setAside("it was removed while it was away"))
		}
		return err
	})
}

func (a *authority) accompany(ctx context.Context, parts agent.Parts) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	vet := vetPeers(parts.Objects)
	workers.Go(func() { a.follow(ctx) })
	workers.Go(func() { a.signRequests(ctx, parts.Objects) })
	workers.Go(func() { a.recordAPIServers(ctx) })
	workers.Go(func() {
		a.repeat(ctx, "the authority", func() error {
			dropOtherAuthorities(parts.TLS)
			parts.TLS.Disconnect(func(peer trust.Peer) bool { return vet(peer) != nil })
			return a.tend(ctx)
		})
	})
	return a.keepMembership(ctx, parts)
}

// Manager runs the role manager until ctx ends.
func Manager(ctx context.Context, process Process) error {
	return withPod(ctx, process, func(ctx context.Context, p *pod) error {
		settings, err := p.networks(ctx)
		if err != nil {
			return err
		}
		settings["role"] = "manager"
		settings["name"] = "manager_" + p.node
		return p.run(ctx, settings, agent.Companion{Run: func(ctx context.Context, _ agent.Parts) error {
			p.recordAPIServers(ctx)
			return nil
		}})
	})
}

// recordAPIServers keeps the record's list current, and fills a record that was made anew, until ctx ends.
func (p *pod) recordAPIServers(ctx context.Context) {
	var servers atomic.Pointer[string]
	var follower sync.WaitGroup
	defer follower.Wait()
	follower.Go(func() { p.followAPIServers(ctx, func(list string) { servers.Store(&list) }) })
	p.repeat(ctx, "the record", func() error {
		err := unlessConflict(p.findNetworks(ctx))
		seen := p.record.Load()
		data := seen.Data
		if list := servers.Load(); list != nil {
			data.APIServers = *list
		}
		return errors.Join(err, unlessConflict(p.changeRecord(ctx, seen, data)))
	})
}

func listenerAt(address netip.Addr, port uint16) string {
	if address.Is6() {
		return fmt.Sprintf("pssl:%d:[%v]", port, address)
	}
	return fmt.Sprintf("pssl:%d:%v", port, address)
}
