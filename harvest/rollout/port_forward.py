"""Lets a harness with no network reach one loopback port, through a Unix socket. It only copies bytes."""

import contextlib
import socket
import socketserver
from pathlib import Path
from typing import Any

from harvest_core.threads import start_thread


class PortForwarder(socketserver.ThreadingUnixStreamServer):
    """Joins each connection on the Unix socket at `path` to a new connection to `port`."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, path: Path, port: int) -> None:
        self._path, self._port = path, port
        super().__init__(str(path), socketserver.BaseRequestHandler)
        start_thread(self.serve_forever, 0.05)

    def finish_request(self, request: Any, client_address: Any) -> None:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as target:
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upload = start_thread(_copy_until_closed, request, target, socket.SHUT_WR)
            _copy_until_closed(target, request, socket.SHUT_RDWR)
            upload.join()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        self._path.unlink(missing_ok=True)


def _copy_until_closed(source: socket.socket, target: socket.socket, shutdown_mode: int) -> None:
    with contextlib.suppress(OSError):
        while chunk := source.recv(65536):
            target.sendall(chunk)
    with contextlib.suppress(OSError):
        target.shutdown(shutdown_mode)
