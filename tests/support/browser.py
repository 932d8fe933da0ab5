"""Helpers that operate the pages in Chromium."""

import socket
import subprocess
from contextlib import contextmanager

import numpy as np
import psutil

from tests.support.paths import COMMAND

_FIND_MODEL = "name => [...Bokeh.index.all_views()].map(view => view.model).find(model => model.name == name)"


def launch_browser(playwright, executable):
    """Start a Chromium that cannot resolve any host name."""
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    return playwright.chromium.launch(executable_path=executable, args=flags)


def locate_map_point(page, x, y):
    """Wait until the map is drawn, and return the screen coordinates of the data point (x, y)."""
    script = f"""([x, y]) => {{
        const map = window.Bokeh && ({_FIND_MODEL})("map")
        const view = map && Bokeh.index.find_one(map)
        if (!view || !view.is_idle) return null
        view.el.scrollIntoView()
        const corner = view.canvas_view.el.getBoundingClientRect()
        return [corner.left + view.frame.x_scale.compute(x), corner.top + view.frame.y_scale.compute(y)]
    }}"""
    return page.wait_for_function(script, arg=[x, y]).json_value()


def wait_for_curve(page, expected_emse):
    """Wait until the explorer's simulated curve is `expected_emse` in dB."""
    script = f"""expected => {{
        const line = window.Bokeh && ({_FIND_MODEL})("simulated")
        return line && expected.every((value, t) => Math.abs(line.data_source.data.y[t] - value) < 1e-9)
    }}"""
    page.wait_for_function(script, arg=(10 * np.log10(expected_emse.values)).tolist())


@contextmanager
def start_server(*cubes):
    """Run `sweeps serve` on a free port, check that it listens on loopback only, and yield its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    arguments = [*COMMAND, "serve", *cubes, "--port", str(port)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert f"127.0.0.1:{port}" in server.stdout.readline()
            connections = psutil.Process(server.pid).net_connections()
            assert {connection.laddr.ip for connection in connections} == {"127.0.0.1"}
            yield f"http://127.0.0.1:{port}/"
        finally:
            server.kill()
