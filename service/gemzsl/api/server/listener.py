"""Creates the listening socket."""

import socket
import sys

from gemzsl.config import BODY_READ_TIMEOUT_SECONDS
from gemzsl.errors import ErrorCode, UnavailableError

# Linux socket options that the `socket` module does not define.
_IP_MINTTL, _IPV6_MINHOPCOUNT = 21, 73


def create_listener(host: str, port: int) -> socket.socket:
    """Return a listening socket, whose options the accepted connections inherit."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        detail = f"Cannot listen on {host}:{port}: {cause}. Try another --port."
        raise UnavailableError(ErrorCode.CANNOT_LISTEN, detail) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":  # Disconnect a client that stops reading its response.
        timeout_ms = BODY_READ_TIMEOUT_SECONDS * 1000
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, timeout_ms)
    return listener


def stop_handshakes(listener: socket.socket) -> None:
    """Make Linux drop new TCP handshakes, by requiring a TTL that no packet arrives with.

    Closing a listener resets the connections in its backlog, which may have sent their requests.
    A client whose handshake is dropped retries it, is refused, and knows that it sent nothing.
    """
    if sys.platform == "linux":
        if listener.family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, _IPV6_MINHOPCOUNT, 255)
        else:
            listener.setsockopt(socket.IPPROTO_IP, _IP_MINTTL, 255)
