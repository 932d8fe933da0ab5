"""The files in deploy/ pass their own tools' checks, and their commands, run as processes, form a secure cluster."""

import base64
import json
import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack

import pytest
import yaml

import sweeps
from sweeps.execution.certificates import write_certificates
from tests.support.cubes import assert_same_cube
from tests.support.namespaces import NO_ROUTE_WARNING, create_network, require_programs
from tests.support.paths import REPOSITORY_ROOT
from tests.support.processes import wait_until
from tests.support.studies import make_small_study

STUDY = make_small_study("trials=3000", "filters.fast.mu=[0.1,0.27]")
ADDRESS = "tls://scheduler:8786"
ROLES = ("scheduler", "worker")
KEY_OWNER = (4321, 4321)
"""The uid and gid that own the keys under Compose. Like most users, it has no account in the image."""


def read_dockerfile_arguments(instruction):
    """Return the arguments of every `instruction` in the Dockerfile."""
    text = (REPOSITORY_ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "")
    arguments = []
    for line in re.findall(f"^{instruction} (.*)", text, re.MULTILINE):
        arguments += shlex.split(line)
    return arguments


def parse_user_ids(user):
    return [int(number) for number in user.split(":")]


@pytest.fixture(scope="module")
def deploy_directory(tmp_path_factory):
    """A copy of deploy/, with certificates."""
    copy = tmp_path_factory.mktemp("clone") / "deploy"
    shutil.copytree(REPOSITORY_ROOT / "deploy", copy, ignore=shutil.ignore_patterns("tls", "s3.env"))
    write_certificates(copy / "tls")
    (copy.parent / "results").mkdir()
    return copy


def render_manifests(deploy_directory):
    require_programs("kubectl")
    return subprocess.check_output(["kubectl", "kustomize", deploy_directory], text=True)


def resolve_compose_services(deploy_directory):
    """Yield each role's command, user and mounts, as Compose resolves them."""
    require_programs("docker-compose")
    variables = os.environ | {"PWD": str(deploy_directory.parent), "SWEEPS_USER": "{}:{}".format(*KEY_OWNER)}
    arguments = ["docker-compose", "-f", "deploy/compose.yaml", "config", "--format", "json"]
    project = json.loads(subprocess.check_output(arguments, cwd=deploy_directory.parent, env=variables))
    for path in [*(deploy_directory / "tls").iterdir(), deploy_directory.parent / "results"]:
        os.chown(path, *KEY_OWNER)
    for role in ROLES:
        service = project["services"][role]
        mounts = {secret["target"]: project["secrets"][secret["source"]]["file"] for secret in service["secrets"]}
        mounts |= {volume["target"]: volume["source"] for volume in service.get("volumes", [])}
        yield service["command"], parse_user_ids(service["user"]), mounts


def resolve_kubernetes_pods(deploy_directory):
    """Yield each role's command, user and mounts. A secret's files belong to root and to the pod's fsGroup."""
    objects = {item["metadata"]["name"]: item for item in yaml.safe_load_all(render_manifests(deploy_directory))}
    for role in ROLES:
        pod = objects[role]["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        group = pod["securityContext"]["fsGroup"]
        secrets = {volume["name"]: volume["secret"] for volume in pod["volumes"] if "secret" in volume}
        mounts = {}
        for mount in container["volumeMounts"]:
            if secret := secrets.get(mount["name"]):
                for name, content in objects[secret["secretName"]]["data"].items():
                    path = deploy_directory.parent / f"{role}-{name}"
                    mounts[f"{mount['mountPath']}/{name}"] = path
                    path.write_bytes(base64.b64decode(content))
                    path.chmod(secret["defaultMode"])
                    os.chown(path, 0, group)
        yield container["command"], [*parse_user_ids(*read_dockerfile_arguments("USER")), group], mounts


@pytest.fixture(scope="module")
def hosts(tmp_path_factory, deploy_directory):
    """The scheduler's, the worker's and the client's hosts. The client has the study and only its own key."""
    with create_network(tmp_path_factory.mktemp("hosts"), *ROLES, "client") as hosts:
        client = hosts[-1]
        (client.directory / "mine.toml").write_text(STUDY.to_toml())
        shutil.copytree(
            deploy_directory / "tls", client.directory / "tls", ignore=lambda *_: [f"{role}.pem" for role in ROLES]
        )
        yield hosts


RESOLVERS_BY_PLATFORM = {"compose": resolve_compose_services, "kubernetes": resolve_kubernetes_pods}


@pytest.fixture(scope="module", params=list(RESOLVERS_BY_PLATFORM))
def platform(request, deploy_directory, hosts):
    """The name of a platform whose scheduler and worker are running."""
    environment = dict(assignment.split("=", 1) for assignment in read_dockerfile_arguments("ENV"))
    scheduler, worker, _ = hosts
    services = RESOLVERS_BY_PLATFORM[request.param](deploy_directory)
    with ExitStack() as stack:
        for host, (command, user, mounts) in zip(hosts, services, strict=False):
            assert user[0] != 0
            subprocess.run(["chown", "-R", str(user[0]), host.directory], check=True)  # Reuse the compiled kernels.
            stack.enter_context(host.start_process(*command, user=user, environment=environment, mounts=mounts))
        wait_until(
            lambda: "Registered to" in worker.read_log(),
            timeout=60,
            get_diagnostics=lambda: scheduler.read_log() + worker.read_log(),
        )
        yield request.param


only_compose = pytest.mark.parametrize("platform", ["compose"], indirect=True)


def test_study_across_three_hosts_equals_threads(platform, hosts, run_study):
    scheduler, worker, client = hosts
    result = client.run_command("sweeps", "run", "mine.toml", "--cluster", ADDRESS, "--tls", "tls", "-o", platform)
    assert result.returncode == 0, result.stderr + worker.read_log()
    assert_same_cube(sweeps.open(client.directory / platform), run_study(STUDY), rtol=1e-6)
    assert list(worker.directory.glob("numba/**/*.nbi"))
    assert not any((host.directory / platform).exists() for host in (scheduler, worker))


def test_only_tls_listens_beyond_loopback(platform, hosts):
    scheduler, worker, _ = hosts
    assert scheduler.list_exposed_listeners() == {f"{scheduler.address}:8786"}
    assert worker.list_exposed_listeners() == {f"{worker.address}:8788", f"{worker.address}:8789"}
    for listener in scheduler.list_exposed_listeners() | worker.list_exposed_listeners():
        assert scheduler.requires_certificate(listener), listener
    assert NO_ROUTE_WARNING not in scheduler.read_log() + worker.read_log()
    if platform == "kubernetes":
        assert "127.0.0.1:8786" in scheduler.list_listeners(), "kubectl port-forward arrives on loopback"


@only_compose
@pytest.mark.parametrize("options", [[], ["--tls", "foreign"]], ids=["no certificate", "another authority"])
def test_client_without_a_trusted_certificate_is_rejected(platform, hosts, options):
    client = hosts[-1]
    if options:
        write_certificates(client.directory / "foreign")
        # The client trusts the scheduler, so it is the scheduler that rejects the connection.
        shutil.copy(client.directory / "tls/ca.pem", client.directory / "foreign")
    result = client.run_command("sweeps", "run", "mine.toml", "--cluster", ADDRESS, *options, "-o", "rejected")
    assert result.returncode == 2
    assert "certificate" in result.stderr
    assert "Traceback" not in result.stderr
    assert not (client.directory / "rejected").exists()


@only_compose
def test_submitted_study_is_written_to_the_shared_directory(platform, hosts, deploy_directory, run_study):
    _, worker, client = hosts
    output_directory = deploy_directory.parent / "results/mine"
    arguments = ["sweeps", "submit", "mine.toml", "--cluster", ADDRESS, "--tls", "tls", "-o", output_directory]
    subprocess.run(["chown", "-R", str(KEY_OWNER[0]), client.directory], check=True)
    result = client.run_command(*arguments, user=KEY_OWNER, mounts={output_directory.parent: output_directory.parent})
    assert result.returncode == 0, result.stderr
    wait_until(lambda: not sweeps.status(output_directory).is_active, timeout=60, get_diagnostics=worker.read_log)
    assert sweeps.status(output_directory).state == "finished", worker.read_log()
    assert_same_cube(sweeps.open(output_directory), run_study(STUDY), rtol=1e-6)


def test_dockerfile_passes_hadolint():
    require_programs("hadolint")
    subprocess.run(["hadolint", REPOSITORY_ROOT / "deploy/Dockerfile"], check=True)


def test_manifests_match_the_kubernetes_schemas(deploy_directory, tmp_path):
    require_programs("kubernetes-validate")
    (tmp_path / "all.yaml").write_text(render_manifests(deploy_directory))
    subprocess.run(["kubernetes-validate", "--strict", tmp_path / "all.yaml"], check=True)
