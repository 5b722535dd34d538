"""torchrun with two processes, listening on loopback alone. It takes torchrun's arguments.

torchrun's own store listens on every interface, unless the process already has one on that port.
"""

import os
import socket
import sys

from torch.distributed import TCPStore, run

if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)
    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    store = TCPStore(
        host, port, None, True, wait_for_workers=False, multi_tenant=True, master_listen_fd=listener.detach()
    )
    run.main(["--nproc-per-node=2", f"--master-addr={host}", f"--master-port={port}", *sys.argv[1:]])
