"""The explorer's HTTP server, which listens on loopback only."""

import socket
from typing import Any

import panel as pn

from sweeps.common.errors import InputError
from sweeps.views.interactive.explorer import CubeLoader, Explorer

HOST = "127.0.0.1"


def create_server(loader: CubeLoader, port: int, *, threaded: bool) -> Any:
    """Create a server that gives each browser session an `Explorer`.

    Args:
        loader: The source of the cubes.
        port: The TCP port on `HOST`.
        threaded: Whether to start the server in a new thread.

    Returns:
        If `threaded`, the running thread, which has a `stop` method. Otherwise a Bokeh server that has not started.

    Raises:
        InputError: `port` is invalid or in use.
    """
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(f"Cannot listen on port {port}: {error}. Choose another with --port.") from None

    def create_page() -> Any:
        explorer = Explorer(loader)
        explorer.start_polling()
        return explorer.page

    return pn.serve(
        create_page,
        address=HOST,
        port=port,
        websocket_origin=[f"{HOST}:{port}", f"localhost:{port}"],
        title="mixture-sweeps",
        show=False,
        verbose=False,
        threaded=threaded,
        start=threaded,
    )
