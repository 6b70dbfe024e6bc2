"""Running the routes on a socket, until the process is told to stop."""

import os
import socket

import uvicorn
from fastapi import FastAPI

from keras_pscaps.errors import InputError, check_count
from keras_pscaps.interrupts import on_stop_signals


def bound_socket(host: str, port: int) -> socket.socket:
    """It takes no connection yet, so that a probe is refused until the detector is ready."""
    check_count("port", port, 0, 65535)
    # With the protocol named, asyncio sends each answer at once and does not wait to fill a packet.
    listener = socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP
    )
    try:
        if os.name == "posix":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port or --host."
        ) from error
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Server(uvicorn.Server):
    def __init__(self, app: FastAPI, listener: socket.socket) -> None:
        # uvicorn's own set-up of logging would close the handlers of every other library.
        super().__init__(uvicorn.Config(app, log_config=None, log_level="warning", lifespan="off"))
        self._listener = listener
        listener.listen(self.config.backlog)

    def run_until_stopped(self) -> None:
        """After Ctrl-C or SIGTERM it answers the requests that it has, and then returns."""
        # uvicorn sends the signal again when it has finished, which would end the process at once.
        with on_stop_signals(self.handle_exit):
            self.run([self._listener])
