package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"kiln/agent/migrate/stage"
	"kiln/agent/objects"
	"kiln/agent/objects/kubernetes"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/stockfile"
)

const (
	webhookPath     = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/kube-ovn-webhook"
	definitionsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"
	objectsPath     = "/apis/" + objects.KubeOVNGroup + "/v1/"
)

// finish does all that lies past the point of no return.
func (c *Cluster) finish(ctx context.Context, o Options) error {
	r, err := c.readRecord(ctx)
	if err == nil && r.phase() == stage.Committed {
		c.say("past the point of no return: starting kiln's controller")
		err = steps(
			func() error { return unlessGone(c.API.Delete(ctx, webhookPath)) },
			func() error { return c.replaceDefinitions(ctx) },
			func() error { return c.keepGatewayMACs(ctx) },
			func() error { return c.advance(ctx, stage.Committed, stage.Taken, members{}) })
	}
	if err != nil {
		return err
	}
	if !r.isFinished() {
		err = steps(
			func() error { return c.await(ctx, func() error { return c.checkSubnets(ctx) }) },
			func() error { return unlessGone(c.halt(ctx, oldCentral)) },
			func() error { return c.replacePlugins(ctx) },
			func() error {
				return c.API.Patch(ctx, c.recordPath(), members{"data": members{stage.FinishedKey: "true"}}, nil)
			})
	}
	if err == nil && o.AdoptsIPs {
		err = c.adoptIPs(ctx)
	}
	switch {
	case err != nil:
	case r.Data[stage.ChartKey] == "":
		c.say("kiln has the cluster, and the move is finished")
	default:
		c.say("kiln has the cluster. Now upgrade its chart with migrating=false, and never run Kube-OVN's uninstall")
	}
	return err
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// replaceDefinitions changes them in place, and gives them to kiln's release. Kube-OVN's schemas would prune the status that kiln writes.
func (c *Cluster) replaceDefinitions(ctx context.Context) error {
	own, err := c.get(ctx, newAgent)
	if err != nil {
		return err
	}
	notes := members{"helm.sh/resource-policy": "keep", "kiln/from-chart": "true"}
	for key, value := range own.Metadata.Annotations {
		if strings.HasPrefix(key, "meta.helm.sh/") {
			notes[key] = value
		}
	}
	labels := members{"app.kubernetes.io/managed-by": "Helm"}
	for _, kind := range objects.Kinds() {
		r := kind.Resource()
		if r.Group != objects.KubeOVNGroup {
			continue
		}
		name := r.Plural + "." + r.Group
		text, err := json.Marshal(members{
			"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": kubernetes.DefinitionSpec(kind),
			"metadata": members{"name": name, "annotations": notes, "labels": labels},
		})
		if err == nil {
			// Under another name, the fields would be in conflict with each later upgrade.
			request := c.API.REST.Patch(types.ApplyPatchType).AbsPath(definitionsPath, name).Timeout(c.Patience)
			err = request.Param("fieldManager", "helm").Param("force", "true").Body(text).Do(ctx).Error()
		}
		if err != nil {
			return fmt.Errorf("replace the definition of %s: %w", kind, err)
		}
	}
	return nil
}

// copyAgain takes the databases from ovn-central, which has had no controller since the first copy.
func (c *Cluster) copyAgain(ctx context.Context) error {
	c.say("copying the databases again")
	p, err := c.rehearse(ctx)
	if err != nil {
		return err
	}
	if p.imported.North == nil {
		return fmt.Errorf("%v", p.Blockers)
	}
	return steps(
		func() error { return c.importDatabase(ctx, p.imported.North) },
		func() error { return c.importDatabase(ctx, p.imported.South) })
}

// keepGatewayMACs takes them from kiln's copy, so that ovn-central is not needed any more.
func (c *Cluster) keepGatewayMACs(ctx context.Context) error {
	return c.await(ctx, func() error {
		central, err := c.readyPod(ctx, newCentral, "")
		if err != nil {
			return err
		}
		text, err := c.exec(ctx, central, nil, "sh", "-ec",
			"cd /var/lib/kiln; trap 'rm -rf copy' EXIT; kiln db backup copy >&2; cat copy/"+nb.Name+".db")
		if err != nil {
			return err
		}
		file, err := stockfile.Read(strings.NewReader(string(text)))
		if err != nil {
			return err
		}
		if file.Data.Len("Logical_Router") == 0 {
			return errors.Join(errors.New("kiln's central Pods have lost their copy"), c.copyAgain(ctx))
		}
		all, err := c.API.ReadAll(ctx)
		if err != nil {
			return err
		}
		patches := gatewayMACs(file.Data, objects.View{Objects: all.Snapshot()})
		if len(patches) == 0 {
			return fmt.Errorf("kiln's Northbound has %d ports of routers, and none of a Subnet", file.Data.Len("Logical_Router_Port"))
		}
		for _, p := range patches {
			patch := members{"metadata": members{"annotations": p.Annotations}}
			err = errors.Join(err, c.API.Patch(ctx, objectsPath+"subnets/"+p.Key.Name, patch, nil))
		}
		return err
	})
}

// checkSubnets holds once the hosts can read from the Subnets' status which routes and rules they need.
func (c *Cluster) checkSubnets(ctx context.Context) error {
	var subnets kubernetes.List[struct {
		Metadata kubernetes.Metadata `json:"metadata"`
		Status   struct {
			InForce members `json:"inForce"`
		} `json:"status"`
	}]
	err := c.API.Get(ctx, objectsPath+"subnets", &subnets)
	for _, subnet := range subnets.Items {
		if subnet.Status.InForce == nil {
			return fmt.Errorf("kiln's controller has not put the Subnet %s in force: see `kubectl describe`", subnet.Metadata.Name)
		}
	}
	return err
}

func (c *Cluster) replacePlugins(ctx context.Context) error {
	nodes, err := c.nodes(ctx)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		name := n.Metadata.Name
		c.say("%s: replacing %s", name, oldPlugin.name)
		err := steps(
			func() error {
				return c.setLabels(ctx, name, members{oldPlugin.label(): nil})
			},
			func() error { return c.awaitNoPods(ctx, oldPlugin, name) },
			func() error { return c.setLabels(ctx, name, members{stage.Label: stage.Done}) },
			func() error { return c.awaitStage(ctx, name, stage.Done) })
		if err != nil {
			return fmt.Errorf("the Node %s: %w", name, err)
		}
	}
	return nil
}

// adoptIPs gives kiln the IP objects that Kube-OVN would have deleted with their Pods and Nodes.
func (c *Cluster) adoptIPs(ctx context.Context) error {
	c.say("giving kiln the IP objects of running Pods and Nodes")
	all, err := c.API.ReadAll(ctx)
	if err != nil {
		return err
	}
	view := objects.View{Objects: all.Snapshot()}
	live := livePorts(view)
	ips := slices.DeleteFunc(objects.ListOf[*objects.IP](view, objects.KindIP), func(ip *objects.IP) bool {
		_, isLive := live[ip.Name]
		return !isLive || !ip.IsForeign() || ip.Labels["ovn.kubernetes.io/ip_reserved"] == "true"
	})
	for _, ip := range ips {
		patch := members{"metadata": members{"uid": ip.UID, "labels": members{objects.AdoptedLabel: "true"}}}
		err := unlessGone(c.API.Patch(ctx, objectsPath+"ips/"+ip.Name, patch, nil))
		if err != nil {
			return err
		}
	}
	return nil
}
