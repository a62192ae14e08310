import socket

from perdure.sockets import listen


def test_an_accepted_connection_sends_without_delay():
    listener, _ = listen("127.0.0.1", 0)
    with listener, socket.create_connection(listener.getsockname()), listener.accept()[0] as accepted:
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
