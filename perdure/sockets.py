"""Opening the socket that a server listens on."""

import socket

from perdure.errors import SetupError


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """A socket for a server, and its URL. Port 0 takes a free one."""
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {name}:{port}: {error.strerror}. Choose another address or --port."
        ) from None
    # Connections inherit this. asyncio sets it only on sockets that were created with IPPROTO_TCP.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{name}:{listener.getsockname()[1]}"
