"""Uses a Northbound as Neutron does, and prints the ports that it ends with."""
import sys
import time

from ovsdbapp.backend.ovs_idl import connection
from ovsdbapp.schema.ovn_northbound import impl_idl

idl = connection.OvsdbIdl.from_server(sys.argv[1], "OVN_Northbound")
api = impl_idl.OvnNbApiIdlImpl(connection.Connection(idl, timeout=40))
# Only now: ovsdbapp would take a lock that a follower grants for the database's first contents.
with api.ovsdb_connection.lock:
    idl.set_lock("neutron")
give_up = time.monotonic() + 40
while not idl.has_lock and time.monotonic() < give_up:
    time.sleep(0.01)
with api.transaction(check_error=True) as txn:
    txn.add(api.ls_add("python"))
    txn.add(api.lsp_add("python", "kept"))
    txn.add(api.lsp_add("python", "dropped"))
api.lsp_set_addresses("kept", ["02:00:00:00:00:01 10.0.0.1"]).execute(check_error=True)
api.lsp_del("dropped").execute(check_error=True)
print(idl.has_lock, [(p.name, p.addresses) for p in api.lsp_list("python").execute(check_error=True)])
