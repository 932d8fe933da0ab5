"""Several hosts on one machine, each with its own network, processes and files, and no external route."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support.paths import REPOSITORY_ROOT

NO_ROUTE_WARNING = "Couldn't detect a suitable IP address"
"""The warning that Dask logs on these hosts if it looks up the route to a public address."""

_SYSTEM_PATHS = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/sys"]
_READ_ONLY_PATHS = [*_SYSTEM_PATHS, sys.base_prefix, sys.prefix, REPOSITORY_ROOT]
_SEARCH_PATH = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"
_CONNECT_WITHOUT_CERTIFICATE = """
import socket, ssl, sys
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname = False
context.verify_mode = ssl.CERT_NONE
context.wrap_socket(socket.create_connection(sys.argv[1:], timeout=5)).recv(1)
"""


def require_programs(*programs):
    """Skip the test unless all `programs` are on the search path."""
    if missing_programs := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"requires {', '.join(missing_programs)}")


class Host:
    """A sandbox that can read the installed software, and write only its own directory.

    Args:
        name: The host name.
        address: The IPv4 address.
        network_directory: The directory of the network's hosts file, in which the host's directory is created.

    Attributes:
        directory: The directory that the host sees as /tmp, which is also its home and working directory.
        namespace: The name of its network namespace.
    """

    def __init__(self, name, address, network_directory):
        self.name = name
        self.address = address
        self.directory = network_directory / name
        self.namespace = f"sweeps-{os.getpid()}-{network_directory.name}-{name}"
        self._log_path = self.directory.with_suffix(".log")
        self.directory.mkdir()
        self.directory.chmod(0o1777)

    def run_ip(self, command):
        """Run `ip` with the space-separated arguments in `command`, in the host's network namespace."""
        subprocess.run(["ip", "-netns", self.namespace, *command.split()], check=True)

    def run_command(self, *arguments, **options):
        """Run a command on the host.

        Args:
            *arguments: The command line.
            **options: `user`, as (uid, gid, further gids...); `environment`, as a dict of further variables; and
                `mounts`, as a dict of writable source paths by their paths on the host.

        Returns:
            The `subprocess.CompletedProcess`, with its output as text.
        """
        return subprocess.run(self._wrap_command(arguments, **options), capture_output=True, text=True, timeout=150)

    @contextmanager
    def start_process(self, *arguments, **options):
        """Yield a background process, with the arguments of `run_command`. On exit, kill it and its descendants."""
        with self._log_path.open("wb") as log:
            process = psutil.Popen(self._wrap_command(arguments, **options), stdout=log, stderr=log)
        try:
            yield process
        finally:
            if process.poll() is None:
                # The child is process 1 of its namespace, so the kernel kills the others with it.
                (process.children() or [process])[0].kill()
                process.wait()

    def read_log(self):
        """Return the output of the latest background process."""
        return self._log_path.read_text()

    def list_listeners(self):
        """Return the set of the TCP and UDP sockets that listen, as "address:port"."""
        table = subprocess.check_output(["ip", "netns", "exec", self.namespace, "ss", "-Hlntu"], text=True)
        return {line.split()[4] for line in table.splitlines()}

    def list_exposed_listeners(self):
        """Return the subset of `list_listeners` that is not on loopback."""
        return {listener for listener in self.list_listeners() if not listener.startswith("127.0.0.1:")}

    def requires_certificate(self, listener):
        """Return whether the socket at "address:port" rejects a TLS client that has no certificate."""
        result = self.run_command("python", "-c", _CONNECT_WITHOUT_CERTIFICATE, *listener.split(":"))
        return "CERTIFICATE_REQUIRED" in result.stderr

    def _wrap_command(self, arguments, user=None, environment=(), mounts=()):
        command = ["ip", "netns", "exec", self.namespace]
        command += ["bwrap", "--die-with-parent", "--unshare-pid", "--unshare-uts", "--hostname", self.name]
        command += ["--proc", "/proc", "--dev", "/dev", "--chmod", "1777", "/dev/shm"]
        command += ["--bind", self.directory, "/tmp", "--chdir", "/tmp"]
        binds = [("--ro-bind-try", path, path) for path in _READ_ONLY_PATHS]
        binds += [("--ro-bind", self.directory.parent / "hosts", "/etc/hosts")]
        binds += [("--bind", source, target) for target, source in dict(mounts).items()]
        for bind_option, source, target in binds:
            # Without --dir, only root may enter the parent directory.
            command += ["--dir", Path(target).parent, bind_option, source, target]
        if user:
            uid, gid, *groups = map(str, user)
            command += ["setpriv", "--reuid", uid, "--regid", gid, "--groups", ",".join([gid, *groups])]
        variables = {"PATH": _SEARCH_PATH, "HOME": "/tmp", "LANG": "C.UTF-8", **dict(environment)}
        command += ["env", "-i", *(f"{name}={value}" for name, value in variables.items())]
        return [str(argument) for argument in [*command, *arguments]]


@contextmanager
def create_network(directory, *names):
    """Create hosts in a star topology: the others reach the first one, and not each other.

    The test is skipped unless it runs as a root that may create namespaces.

    Args:
        directory: An empty directory for the hosts' files.
        *names: The host names.

    Yields:
        A `Host` for each name.
    """
    require_programs("ip", "ss", "bwrap", "setpriv", "unshare")
    if os.geteuid() or subprocess.run(["unshare", "--net", "--mount", "true"]).returncode:
        pytest.skip("requires a root that may create namespaces")
    hosts = [Host(name, f"192.0.2.{number}", directory) for number, name in enumerate(names, 1)]
    hub, *leaves = hosts
    host_entries = "".join(f"{host.address} {host.name}\n" for host in hosts)
    (directory / "hosts").write_text(f"127.0.0.1 localhost\n{host_entries}")
    with ExitStack() as stack:
        for host in hosts:
            subprocess.run(["ip", "netns", "add", host.namespace], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", host.namespace], check=True)
            host.run_ip("link set lo up")
        hub.run_ip("link add name eth0 up type bridge")
        hub.run_ip(f"address add {hub.address}/24 dev eth0")
        for host in leaves:
            hub.run_ip(f"link add name to-{host.name} master eth0 up type veth peer name eth0 netns {host.namespace}")
            host.run_ip(f"address add {host.address} peer {hub.address} dev eth0")
            host.run_ip("link set eth0 up")
        yield hosts
