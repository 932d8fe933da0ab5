"""Real processes for the fault tests: drivers, Dask schedulers and workers, and an S3 server, all on loopback."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request

import psutil

LOOPBACK = "127.0.0.1"
# The driver handles Ctrl-C even if the tests were started with SIGINT ignored.
_DRIVER_SCRIPT = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
from sweeps import cli
from sweeps.engine import runner, simulation
from sweeps.storage import lease
{setup_code}
cli.main()
"""


def wait_until(condition, process=None, timeout=120, *, poll_seconds=0.02, get_diagnostics=str):
    """Poll a condition, and fail the test on a timeout.

    Args:
        condition: A function of no arguments.
        process: A process whose exit also ends the wait.
        timeout: The limit in seconds.
        poll_seconds: The interval between calls of `condition`.
        get_diagnostics: Returns text for the timeout's message, such as a log.

    Returns:
        The last result of `condition`, which is true unless `process` has exited.
    """
    deadline = time.monotonic() + timeout
    while not (result := condition()) and (process is None or process.poll() is None):
        assert time.monotonic() < deadline, f"timed out after {timeout} s\n{get_diagnostics()}"
        time.sleep(poll_seconds)
    return result


def kill_process_tree(process):
    """Kill the `subprocess.Popen` `process` and its descendants, and wait for it."""
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
        for member in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextlib.contextmanager
def start_process(arguments, **options):
    """Yield a `subprocess.Popen` of `arguments` with `options`, and kill its process tree on exit."""
    options = {"stdout": subprocess.DEVNULL, "text": True} | options
    with subprocess.Popen(list(map(str, arguments)), **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_process_tree(process)


def start_driver(directory, *arguments, setup_code="simulation.CHECKPOINT_SECONDS = 0"):
    """Start a `sweeps` command in its own session.

    Args:
        directory: The working directory.
        *arguments: The command's arguments.
        setup_code: Python code that runs first, with the modules `runner`, `simulation` and `lease` imported.

    Returns:
        A context manager that yields the process, whose `stderr` is a pipe, and kills it on exit.
    """
    command = [sys.executable, "-c", _DRIVER_SCRIPT.format(setup_code=setup_code), *arguments]
    return start_process(command, cwd=directory, stderr=subprocess.PIPE, start_new_session=True)


class DaskProcesses(contextlib.ExitStack):
    """A Dask scheduler and its workers, which are killed on exit.

    Args:
        directory: The working directory of the processes.

    Attributes:
        scheduler: The scheduler's process.
        scheduler_file: The path of its scheduler file.
        address: Its address.
    """

    def __init__(self, directory):
        super().__init__()
        self._directory = directory
        self.scheduler_file = directory / "scheduler.json"
        self.scheduler_file.unlink(missing_ok=True)
        self.scheduler = self._start_dask(["scheduler", "--port", 0])
        self.address = wait_until(self._read_address)

    def start_worker(self, command_prefix=(), **options):
        """Start a worker with one thread.

        Args:
            command_prefix: A command that wraps the worker's, such as `unshare`.
            **options: Options of `subprocess.Popen`.

        Returns:
            The worker's process.
        """
        return self._start_dask(["worker", "--no-nanny", "--nthreads", 1], command_prefix, **options)

    def _read_address(self):
        try:
            return json.loads(self.scheduler_file.read_text())["address"]
        except (OSError, ValueError):  # The scheduler has not finished writing the file.
            return None

    def _start_dask(self, arguments, command_prefix=(), **options):
        command = [*command_prefix, sys.executable, "-m", "dask", *arguments, "--scheduler-file", self.scheduler_file]
        command += ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        return self.enter_context(start_process(command, cwd=self._directory, stderr=subprocess.DEVNULL, **options))


def find_free_ports(count):
    """Return `count` distinct ports that are free on loopback."""
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


@contextlib.contextmanager
def start_s3_server(directory):
    """Start SeaweedFS if it is installed, or else moto, with a bucket named `studies`.

    Args:
        directory: The server's data directory.

    Yields:
        The environment variables that select the server.
    """
    ports = find_free_ports(8)
    if shutil.which("weed"):
        command = _configure_seaweedfs(directory, ports)
    else:
        command = [sys.executable, "-m", "moto.server", "-H", LOOPBACK, "-p", ports[0]]
    endpoint_url = f"http://{LOOPBACK}:{ports[0]}"
    environment = {
        "AWS_ENDPOINT_URL": endpoint_url,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": LOOPBACK,
    }
    with start_process(command, stderr=subprocess.DEVNULL, cwd=directory) as server:
        assert wait_until(lambda: _is_responding(endpoint_url), server)
        create_bucket = "import s3fs; s3fs.S3FileSystem().mkdir('studies')"
        subprocess.run([sys.executable, "-c", create_bucket], env=os.environ | environment, check=True)
        yield environment


def _configure_seaweedfs(directory, ports):
    """Write the server's credentials, and return its command line. The first of the 8 `ports` serves S3."""
    credentials = {"accessKey": "dummy", "secretKey": "dummy"}
    identity = {"name": "tests", "credentials": [credentials], "actions": ["Admin", "Read", "Write", "List"]}
    configuration_path = directory / "s3.json"
    configuration_path.write_text(json.dumps({"identities": [identity]}))
    port_options = []
    for service in ("s3", "master", "volume", "filer"):
        port_options += [f"{service}.port", f"{service}.port.grpc"]
    command = ["weed", "server", "-s3", f"-dir={directory}", f"-s3.config={configuration_path}", "-s3.port.iceberg=0"]
    command += [f"-{option}={LOOPBACK}" for option in ("ip", "ip.bind", "s3.ip.bind")]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=64"]
    command += [f"-{option}={port}" for option, port in zip(port_options, ports, strict=True)]
    return command


def _is_responding(url):
    """Return whether `url` gives an HTTP response of any status."""
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=2)
    except OSError as error:
        return isinstance(error, urllib.error.HTTPError)
    return True
