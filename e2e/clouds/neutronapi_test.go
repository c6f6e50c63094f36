package clouds

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/go-json-experiment/json"

	"kiln/datapath/ether"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// alone lets Neutron run without Keystone, Nova and a message queue.
const alone = `
[DEFAULT]
auth_strategy = noauth
transport_url = fake:/
bind_host = 127.0.0.1
api_workers = 1
rpc_workers = 0
rpc_state_report_workers = 0
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false
agent_down_time = 20
api_paste_config = /etc/neutron/api-paste.ini
[database]
connection = mysql+pymysql://root@/neutron?unix_socket=/run/mariadb.sock
[oslo_concurrency]
lock_path = /run
[oslo_policy]
policy_file = /etc/neutron/lab-policy.yaml
[ovn]
dns_servers = 172.16.0.100
`

type neutron struct {
	*lab.Tree
	site   fixture.Site
	server *lab.Process
	client *http.Client
}

func startNeutron(s fixture.Site, tree, settings string) *neutron {
	n := &neutron{Tree: s.Tree(tree, "bash", "-c", "sleep infinity & wait"), site: s}
	dial := func(_ context.Context, network, address string) (conn net.Conn, err error) {
		err = s.Do(func() (err error) { conn, err = net.Dial(network, address); return err })
		return conn, err
	}
	n.client = &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	n.write("/etc/neutron/lab.conf", settings+alone)
	n.write("/etc/neutron/lab-policy.yaml", `"update_port:binding:profile": "rule:context_is_admin"`)
	n.Run("mariadb-install-db --no-defaults --user=root --datadir=/tmp/db --auth-root-authentication-method=normal")
	n.Start("mariadb", "eatmydata mariadbd --no-defaults --user=root --datadir=/tmp/db --skip-networking --socket=/run/mariadb.sock")
	s.Lab.Await(func() error {
		_, err := n.Try("mariadb --socket=/run/mariadb.sock -e 'create database neutron character set utf8mb3'")
		return err
	})
	n.Run("neutron-db-manage --config-file /etc/neutron/lab.conf upgrade heads")
	n.serve("")
	return n
}

func (n *neutron) write(file, content string) {
	n.site.Lab.Check(os.WriteFile(n.Path(file), []byte(content), 0o644))
}

// serve starts the server, or starts it again, with further settings.
func (n *neutron) serve(settings string) {
	if n.server != nil {
		n.Run("pkill -KILL -f 'neutron-serve[r]'") // the tree has processes of its own
	}
	n.write("/etc/neutron/more.conf", settings)
	n.server = n.Start("neutron", "neutron-server --config-file /etc/neutron/lab.conf --config-file /etc/neutron/more.conf")
	n.site.Lab.Await(func() error { _, err := n.try(http.MethodGet, "networks", ""); return err })
}

func (n *neutron) try(method, path, body string) (string, error) {
	request := fixture.Must(http.NewRequest(method, "http://127.0.0.1:9696/v2.0/"+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	response, err := n.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusBadRequest {
		err = fmt.Errorf("%s %s %s: %s", method, path, body, text)
	}
	return string(text), err
}

// call takes JSON with single quotes.
func (n *neutron) call(method, path, format string, args ...any) string {
	text, err := n.try(method, path, strings.ReplaceAll(fmt.Sprintf(format, args...), "'", `"`))
	n.site.Lab.Check(err)
	return text
}

func (n *neutron) get(path string) string { return n.call(http.MethodGet, path, "") }

// A resource is the fields of one that the scenarios need.
type resource struct {
	ID       string `json:"id"`
	MAC      string `json:"mac_address"`
	FixedIPs []struct {
		Address string `json:"ip_address"`
	} `json:"fixed_ips"`
}

// create takes a collection's path, the name of one of its members, and that member's fields.
func (n *neutron) create(path, kind, fields string, args ...any) resource {
	if !strings.Contains(path, "_rules") {
		fields += ", 'project_id': 'tenant'"
	}
	var answer map[string]resource
	n.site.Lab.Check(json.Unmarshal([]byte(n.call(http.MethodPost, path, "{'"+kind+"': {"+fields+"}}", args...)), &answer))
	return answer[kind]
}

func (n *neutron) updatePort(id, fields string, args ...any) {
	n.call(http.MethodPut, "ports/"+id, "{'port': {"+fields+"}}", args...)
}

// A network has one subnet of 24 bits.
type network struct{ id, subnet, prefix string }

func (n *neutron) network(prefix, fields, subnetFields string) network {
	id := n.create("networks", "network", "'name': '%s'"+fields, prefix).ID
	subnet := n.create("subnets", "subnet", "'network_id': '%s', 'ip_version': 4, 'cidr': '%s.0/24'"+subnetFields, id, prefix)
	return network{id: id, subnet: subnet.ID, prefix: prefix}
}

// A machine is a workload behind a port, as Nova makes them.
type machine struct {
	*lab.Workload
	port string
}

func (n *neutron) port(on network, group, fields string) resource {
	return n.create("ports", "port", "'network_id': '%s', 'security_groups': ['%s']"+fields, on.id, group)
}

func (n *neutron) boot(name string, h *lab.Host, on network, group string, fields ...string) machine {
	port := n.port(on, group, ", 'name': '"+name+"', 'device_owner': 'compute:nova', 'device_id': '"+name+"', "+
		"'binding:host_id': '"+h.Name+"'"+strings.Join(fields, ""))
	m := machine{n.site.Lab.Workload(name, port.FixedIPs[0].Address+"/24"), port.ID}
	m.MAC = fixture.Must(ether.ParseMAC(port.MAC))
	m.plug(h, on)
	fixture.AwaitText(n.site.Lab, func() string { return n.get("ports/" + m.port) }, `"ACTIVE"`)
	n.site.Sync()
	return m
}

func (m machine) plug(h *lab.Host, on network) {
	h.AddPort("br-int", m.Workload, "-- set interface %[1]s external_ids:iface-id="+m.port).Via(on.prefix + ".1").Serve(80)
}

func (m machine) ip() string      { return m.IPs()[0].String() }
func (m machine) service() string { return fixture.At(m.IPs()[0], 80) }
