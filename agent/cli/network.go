package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"slices"

	"kiln/agent"
	"kiln/agent/objects"
	"kiln/agent/plan"
)

// cluster takes what the kiln on this host has, and the rest from the remotes.
func (r *reach) cluster() (c plan.Cluster, err error) {
	// Nearly all that the command allocates stays in use until it ends.
	const garbagePercent = 300
	debug.SetGCPercent(garbagePercent)
	if isRemote(r.cmd) || !r.isRunning {
		c.Settings, err = configuredSettings(r)
	} else {
		err = exchange(r.cmd, http.MethodGet, agent.NetworkRoute, nil, func(body io.Reader) (err error) {
			c, err = plan.ReadCluster(body)
			return err
		})
	}
	if err == nil && c.Objects == nil {
		err = r.addObjects(&c)
	}
	// A store without the default Vpc is one that no controller uses.
	if c.Objects != nil && c.Objects.Get(objects.KindVpc.Named(objects.DefaultVpc)) == nil {
		c.Objects = nil
	}
	if err != nil || c.IsManager || c.North != nil && c.South != nil {
		return c, err
	}
	north, err := r.north()
	if err != nil {
		return c, err
	}
	south, err := r.south()
	if err != nil {
		return c, err
	}
	c.North, c.South = north.View().Data, south.View().Data
	return c, nil
}

func configuredSettings(r *reach) (s plan.Settings, _ error) {
	networks, err := configuredNetworks(r.cmd)
	s.ServiceCIDR = networks.Service
	return s, err
}

// addObjects does without any, which stock's databases lack, unless there are only zones.
func (r *reach) addObjects(c *plan.Cluster) error {
	store, err := r.store()
	switch {
	case c.IsManager && errors.Is(err, errKubernetes):
		return errors.New("a zone knows only a part of the network: run this on a host with the role manager")
	case c.IsManager && err != nil:
		return fmt.Errorf("a zone knows only a part of the network, and %w", err)
	case err != nil:
		c.Gaps = append(c.Gaps, "there are no objects here, so Nodes' own rules are not covered")
		return nil
	}
	view := store.View()
	c.Objects = view.Objects
	c.Left = r.leftOrNothing()
	c.IsManager = c.IsManager || slices.ContainsFunc(objects.ListOf[*objects.Node](view, objects.KindNode), func(n *objects.Node) bool {
		return n.Status.Zone.ID != 0
	})
	return nil
}
