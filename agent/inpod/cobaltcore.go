package inpod

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/go-json-experiment/json"

	"kiln/agent"
	"kiln/agent/cobaltcore"
	"kiln/agent/objects/kubernetes"
	"kiln/ovsdb"
)

// clientDir is where the kubelet keeps the OVNCentral's Secret, and renews it.
const clientDir = "/etc/kiln-client"

// withoutRecord is the frame of the Pods that need no central of kiln's.
func withoutRecord(ctx context.Context, process Process, run func(context.Context, *pod) error) error {
	p, err := newPod(process)
	if err == nil {
		err = p.writeKubeconfig(record{})
	}
	if err == nil {
		p.client, err = kubernetes.Dial(p.kubeconfig())
	}
	if err != nil {
		return err
	}
	var renewer sync.WaitGroup
	defer renewer.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	renewer.Go(func() { p.client.Run(ctx, p.Log) })
	return run(ctx, p)
}

// Chassis runs the role node for an OVNCentral until ctx ends.
func Chassis(ctx context.Context, process Process) error {
	return withoutRecord(ctx, process, func(ctx context.Context, p *pod) error {
		central := os.Getenv("OVN_CENTRAL")
		if central == "" {
			return errors.New("this command is for the Pods of an OVNChassis, which have OVN_CENTRAL")
		}
		// The name becomes the system-id unless Open vSwitch has one. A host that loses its disk gets the same again.
		settings := Settings{
			"role": "node", "name": ovsdb.DeriveUUID([]byte("chassis " + p.node)).String(), "kubeconfig": "",
			"tls-cert": filepath.Join(clientDir, "tls.crt"), "tls-key": filepath.Join(clientDir, "tls.key"),
			"tls-ca": filepath.Join(clientDir, "ca.crt"),
		}
		follower := &cobaltcore.Follower{Client: p.client, Node: p.node, Central: central, IsOptional: true}
		return p.run(ctx, settings, agent.Companion{EncapIP: p.address, Follower: follower})
	})
}

// follower returns nil unless the chart has OVNChassis served with kiln's own central.
func (p *pod) follower() *cobaltcore.Follower {
	if os.Getenv("FOLLOWS_ASSIGNMENT") == "" {
		return nil
	}
	return &cobaltcore.Follower{Client: p.client, Node: p.node, IsOptional: p.Chart.Beside.DefaultNetwork}
}

// Operator serves the OVNChassis of one namespace until ctx ends.
func Operator(ctx context.Context, process Process) error {
	return withoutRecord(ctx, process, func(ctx context.Context, p *pod) error {
		o := &cobaltcore.Operator{Log: p.Log, Client: p.client, Namespace: os.Getenv("CHASSIS_NAMESPACE"), PodNamespace: p.namespace}
		err := errors.Join(readTemplate("CHASSIS_POD", &o.ChassisPod), readTemplate("OVS_POD", &o.OVSPod))
		if err != nil {
			return err
		}
		if o.ChassisPod != nil {
			o.PodNamespace = o.Namespace
		}
		o.Run(ctx, func(err error) { p.report("the OVNChassis", err) })
		return nil
	})
}

func readTemplate(variable string, into **cobaltcore.PodSpec) error {
	text := os.Getenv(variable)
	if text == "" {
		return nil
	}
	if err := json.Unmarshal([]byte(text), into); err != nil {
		return fmt.Errorf("%s: %w", variable, err)
	}
	return nil
}
