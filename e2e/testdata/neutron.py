"""Uses a Northbound as Neutron does, and prints the ports that it ends with."""
import sys

from ovsdbapp.backend.ovs_idl import connection
from ovsdbapp.schema.ovn_northbound import impl_idl

idl = connection.OvsdbIdl.from_server(sys.argv[1], "OVN_Northbound")
idl.set_lock("neutron")
api = impl_idl.OvnNbApiIdlImpl(connection.Connection(idl, timeout=40))
with api.transaction(check_error=True) as txn:
    txn.add(api.ls_add("python"))
    txn.add(api.lsp_add("python", "kept"))
    txn.add(api.lsp_add("python", "dropped"))
api.lsp_set_addresses("kept", ["02:00:00:00:00:01 10.0.0.1"]).execute(check_error=True)
api.lsp_del("dropped").execute(check_error=True)
print(idl.has_lock, [(p.name, p.addresses) for p in api.lsp_list("python").execute(check_error=True)])
