"""The command line."""

import json
import subprocess
import sys

import pytest

from sweeps import cli
from sweeps.cli.options import parse_at_options
from sweeps.common.build_id import get_build_id


@pytest.fixture
def call_main(tmp_path, monkeypatch, capfd):
    """Like `run_command`, but in this process, which saves the imports of each command."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it.

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["sweeps", *arguments])
        with pytest.raises(SystemExit) as raised:
            cli.main()
        return subprocess.CompletedProcess(arguments, raised.value.code, *capfd.readouterr())

    return call


def get_output(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_new_study_runs_and_every_reading_command_accepts_its_results(tmp_path, run_command, call_main):
    get_output(call_main("new", "mine"))
    assert call_main("new", "mine").returncode == 2
    result = run_command("run", "mine.toml", "--set", "trials=200", "--set", "filters.fast.mu=[0.1,0.3]")
    assert "mine: 200 trials, 3,000 steps" in get_output(result)
    assert "average only those that did not" in result.stdout
    assert "left" in result.stderr
    out = "results/mine"
    assert (tmp_path / out / "figure.png").stat().st_size > 10_000
    assert "snr_db, fast_mu, mix_rule" in get_output(call_main("info", out))
    status = json.loads(get_output(call_main("status", out, "--json")))
    assert (status["state"], status["done"]) == ("finished", 1)

    at_options = ["--at", "snr_db=20", "--at", "mix_rule=LMS"]
    map_options = ["--x", "snr_db", "--y", "fast_mu"]
    get_output(call_main("plot", f"{out}/cube.zarr", *at_options, "--show", "weight", "-o", "weights.pdf"))
    result = call_main("compare", out, *at_options, "--group", "mix", "--format", "json", "-o", "gap.svg")
    assert len(json.loads(get_output(result))) == 2 * 4
    assert "Worst cells" in get_output(call_main("compare", out, *map_options, "-o", "map.png"))
    best_rows = json.loads(get_output(call_main("query", out, "--min", "emse", "--over", "1000:", "--format", "json")))
    assert [(row["snr_db"], row["fast_mu"]) for row in best_rows] == [(10, 0.1), (20, 0.1)]
    for file_name in ("stable.svg", "stable.csv"):
        get_output(call_main("map", out, *map_options, "-o", file_name))
    get_output(call_main("query", out, "-o", "all.nc"))
    for file_name in ("weights.pdf", "gap.svg", "map.png", "stable.svg", "stable.csv", "all.nc"):
        assert (tmp_path / file_name).exists()

    overrides = ["--set", "filters.fast.mu=[0.1,0.4]", "--set", "trials=400"]
    assert get_output(call_main("boundary", "mine", "--axis", "fast_mu", *overrides)).count("1 crossing") == 2
    assert (tmp_path / out / "boundary-fast-fast_mu.png").exists()


def assert_input_error(result, message, working_directory):
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert message in result.stderr
    assert not list(working_directory.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "missing.toml"], "no such file"),
        (["run", "fig22"], "Did you mean 'fig2'?"),
        (["run", "fig2", "--set", "filters.fast.mu=-1"], "fig2: filters.fast.mu: must be at least 0"),
        (["run", "fig2", "--set", "trials"], "write KEY=VALUE"),
        (["info", "nowhere"], "there is no cube here"),
        (["plot", "nowhere", "-o", "figure.docx"], "Allowed: .png, .svg, .pdf"),
        (["compare", "nowhere", "--x", "a"], "together"),
    ],
)
def test_invalid_input_prints_one_message_and_exits_with_2(tmp_path, call_main, arguments, message):
    assert_input_error(call_main(*arguments), message, tmp_path)


def test_invalid_input_in_a_new_process_prints_one_message_and_exits_with_2(tmp_path, run_command):
    """This error comes after all of the engine's imports, none of which may print a warning."""
    assert_input_error(run_command("run", "fig2", "--workers", "0"), "workers", tmp_path)


def test_at_option_accepts_lists_and_members_of_families():
    assert parse_at_options(["member=bank[1]", "snr_db=[0, 10]"]) == {"member": "bank[1]", "snr_db": ["0", "10"]}


def test_importing_the_cli_loads_no_large_library():
    script = "import sys, sweeps.cli; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "xarray", "dask", "matplotlib"} & set(module_names)


def test_version_option_prints_the_build_id_that_workers_must_match(run_command):
    assert run_command("--version").stdout == f"mixture-sweeps {get_build_id()}\n"
