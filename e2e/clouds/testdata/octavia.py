"""Has Octavia's OVN provider make a load balancer with a health monitor, in the place of Octavia's API."""
import queue
import sys
from unittest import mock

import openstack
from octavia_lib.api.drivers import data_models as models
from oslo_config import cfg
from ovn_octavia_provider import driver
from ovn_octavia_provider.common import clients, config

central, network, subnet, vip, *members = sys.argv[1:]
with open("/tmp/octavia.conf", "w") as settings:
    settings.write(f"""[ovn]
ovn_nb_connection = tcp:{central}:6641
ovn_sb_connection = tcp:{central}:6642
""")
config.register_opts()
cfg.CONF(["--config-file", "/tmp/octavia.conf"])

# There is no Keystone, and no Octavia to report to.
neutron = openstack.connect(auth_type="none", network_endpoint_override="http://127.0.0.1:9696").network
clients.get_neutron_client = lambda: neutron
reports = queue.Queue()
with mock.patch("octavia_lib.api.drivers.driver_lib.DriverLibrary") as octavia:
    octavia.return_value.update_loadbalancer_status = reports.put
    provider = driver.OvnProviderDriver()


def create(method, what):
    method(what)
    report = reports.get(timeout=60)
    if "ERROR" in str(report):
        sys.exit(f"{method.__name__}: {report}")


on = {"admin_state_up": True, "project_id": "tenant"}
create(provider.loadbalancer_create, models.LoadBalancer(
    loadbalancer_id="balancer", vip_address=vip, vip_network_id=network, vip_subnet_id=subnet, **on))
create(provider.listener_create, models.Listener(
    listener_id="listener", loadbalancer_id="balancer", protocol="TCP", protocol_port=81, default_pool_id=None, **on))
create(provider.pool_create, models.Pool(
    pool_id="pool", loadbalancer_id="balancer", listener_id="listener", protocol="TCP", lb_algorithm="SOURCE_IP_PORT", **on))
for number, address in enumerate(members):
    create(provider.member_create, models.Member(
        member_id=f"member{number}", pool_id="pool", address=address, protocol_port=80, subnet_id=subnet, **on))
create(provider.health_monitor_create, models.HealthMonitor(
    healthmonitor_id="monitor", pool_id="pool", type="TCP", delay=1, timeout=1, max_retries=1, max_retries_down=2, **on))
