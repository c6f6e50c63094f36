package clouds

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/guide"
	"kiln/e2e/lab"
)

const image = `
incus storage create pool dir; incus profile device add default root disk path=/ pool=pool
mkdir -p /tmp/image/rootfs/sbin /tmp/image/rootfs/etc /tmp/image/rootfs/proc /tmp/image/rootfs/sys /tmp/image/rootfs/dev; cd /tmp/image
cp /usr/bin/busybox rootfs/sbin/init; : >rootfs/etc/inittab
printf 'architecture: %%s\ncreation_date: 1\n' "$(uname -m)" >metadata.yaml
tar -cf ../image.tar metadata.yaml rootfs; incus image import ../image.tar --alias busybox`

type incus struct {
	*lab.Tree
	site fixture.Site
}

func (i incus) launch(name, network string) *lab.Workload {
	i.Run("incus launch busybox %s --network %s </dev/null", name, network)
	return i.serve(name, network)
}

func (i incus) serve(name, network string) *lab.Workload {
	w := i.enter(name, network)
	w.Serve(80)
	return w
}

// enter gives a container's interface the address that Incus has leased to it.
func (i incus) enter(name, network string) *lab.Workload {
	w := i.Workload(name, i.Run("incus list --format=csv --columns=p %s", name))
	lease := regexp.MustCompile(`(?m)^` + name + `,[^,]*,([0-9.]+),`).FindStringSubmatch(i.Run("incus network list-leases "+
		"--format=csv %s", network))
	if lease == nil {
		i.site.Lab.Check(fmt.Errorf("%s has no lease", name))
	}
	w.Addresses = []netip.Prefix{netip.MustParsePrefix(lease[1] + "/24")}
	w.IP(fmt.Sprintf("addr replace %v dev eth0", w.Addresses[0]), "link set eth0 up", "link set lo up",
		fmt.Sprintf("route replace default via %v", w.Addresses[0].Masked().Addr().Next()))
	i.site.Sync()
	return w
}

func TestIncus(t *testing.T) {
	onEach(t, func(t *testing.T, s fixture.Site, tree string) {
		g := guide.Open(s.Lab, "incus.md")
		startKiln(g, s, s.HV1)
		outside := s.Lab.Physical("spare", s.HV1).Outsider("outside", "172.16.0.100/24")
		outside.Serve(80)
		logACLs(s, s.HV1)
		i := incus{s.HV1.Tree(tree, "env", "-i", "PATH=/usr/libexec/incus:/usr/sbin:/usr/bin", "incusd"), s}
		i.Run("incus admin waitready --timeout=60; incus config set images.auto_update_interval=0\n" + image)
		for _, program := range []string{"incus", "mkdir"} {
			g.Divert(program, func(_ *lab.Host, command string) (string, error) { return i.Try("exec 2>&1 </dev/null\n" + command) })
		}
		g.Follow("3. Make the networks", "4. Start a container")
		if s.Makers.DB == lab.Kiln {
			g.Follow("5. Check it")
		}
		web, client := i.serve("web", "blue"), i.launch("client", "blue")
		at := func(w *lab.Workload) string { return fixture.At(w.IPs()[0], 80) }
		sees := func(server, client *lab.Workload) string { return fmt.Sprint(server.Name, " sees ", client.IPs()[0]) }
		client.Reaches(web)
		client.Hears(at(outside), "outside sees 172.16.0.10")

		t.Log("a forward and a load balancer")
		i.Run("incus network forward create blue 172.16.0.130 </dev/null; incus network forward port add blue 172.16.0.130 tcp 81 %v "+
			"80", web.IPs()[0])
		i.Run(`incus network load-balancer create blue 172.16.0.131 </dev/null
			incus network load-balancer backend add blue 172.16.0.131 one %v 80
			incus network load-balancer backend add blue 172.16.0.131 two %v 80
			incus network load-balancer port add blue 172.16.0.131 tcp 82 one,two`, web.IPs()[0], client.IPs()[0])
		outside.Hears("tcp 172.16.0.130:81", sees(web, outside))
		outside.Hears("tcp 172.16.0.131:82", sees(web, outside), sees(client, outside))
		outside.Hears("tcp 172.16.0.130:80", "silence")

		t.Log("a peering, and a network without an uplink")
		i.Run("incus network create green --type=ovn network=UPLINK ipv4.address=10.2.0.1/24 ipv4.nat=true ipv6.address=none </dev/null")
		i.Run("incus network create alone --type=ovn network=none ipv4.address=10.3.0.1/24 ipv6.address=none </dev/null")
		far, one, two := i.launch("far", "green"), i.launch("one", "alone"), i.launch("two", "alone")
		one.Reaches(two)
		one.CannotReach(outside)
		far.CannotReach(web)
		i.Run("incus network peer create blue to-green green </dev/null; incus network peer create green to-blue blue </dev/null")
		far.Hears(at(web), sees(web, far))

		t.Log("an ACL, with its log")
		before := web.IPs()[0]
		i.Run(`incus network acl create guard </dev/null
			incus network acl rule add guard ingress action=allow protocol=tcp destination_port=80 source=%v state=logged
			incus config device set web eth0 security.acls=guard`, client.IPs()[0])
		if web = i.enter("web", "blue"); web.IPs()[0] != before {
			t.Errorf("the container's address has moved from %v to %v", before, web.IPs()[0])
		}
		client.Hears(at(web), sees(web, client))
		far.Hears(at(web), "refused")
		expectExplained(s, far, web, ".incus", "rejected by ACL")
		fixture.AwaitText(s.Lab, func() string {
			client.Ask(at(web))
			return strings.ReplaceAll(i.Run("incus network acl show-log guard"), `"`, "")
		}, fmt.Sprintf("proto:tcp,src:%v,dst:%v,", client.IPs()[0], before), "dst_port:80,action:allow")
	})
}
