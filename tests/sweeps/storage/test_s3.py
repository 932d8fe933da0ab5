"""The guarantees of an output directory, on a local S3 server."""

import pytest

import sweeps
from sweeps.output.directory import OutputDirectory
from sweeps.storage import lease
from sweeps.storage.paths import open_storage
from tests.support.cubes import assert_same_cube
from tests.support.processes import find_free_ports, start_driver, wait_until
from tests.support.studies import make_small_study

GRID_STUDY = make_small_study("filters.fast.mu=[0.1,0.28]", "mixtures.mix.mu=[0.01,0.02]")


def test_repeated_runs_resume_and_retain_two_immutable_cubes(bucket, run_study, count_simulated_trials):
    first_cube = sweeps.run(make_small_study(), bucket)
    assert_same_cube(first_cube, run_study(make_small_study()), rtol=0)
    lazy_cube = sweeps.open(f"{bucket}/cube.zarr")
    count_simulated_trials()
    topped_up_cube = sweeps.run(make_small_study("trials=250"), bucket)
    assert count_simulated_trials() == 4 * 150
    assert_same_cube(topped_up_cube, run_study(make_small_study("trials=250")), rtol=1e-7)
    assert (lazy_cube["mixtures/mix"].emse == first_cube["mixtures/mix"].emse).all()
    sweeps.run(make_small_study("seed=1"), bucket)
    with pytest.raises(sweeps.SweepsError, match="replaced this cube"):
        lazy_cube["mixtures/mix"].mse.load()
    output_directory = OutputDirectory(bucket)
    shards_directory = output_directory.shards_directory
    assert len({name.split("/")[0] for name in output_directory.cubes_directory.list_file_sizes()}) == 2
    assert sweeps.prune(bucket) > 0
    (shard_name,) = shards_directory.list_entries()
    shards_directory.write(shard_name, shards_directory.read(shard_name)[:-800])
    study = make_small_study("seed=1", "trials=150")
    assert_same_cube(sweeps.run(study, bucket), run_study(study))


def test_every_command_accepts_an_s3_url(bucket, tmp_path, run_command):
    (tmp_path / "grid.toml").write_text(GRID_STUDY.to_toml())
    exports_prefix = f"{bucket}-files"
    for arguments in [
        ("run", "grid.toml", "-o", bucket),
        ("status", bucket),
        ("query", bucket, "--min", "emse", "-o", f"{exports_prefix}/best.csv"),
        ("map", bucket, "--x", "fast_mu", "--y", "mix_mu", "-o", f"{exports_prefix}/map.png"),
    ]:
        result = run_command(*arguments)
        assert result.returncode == 0, result.stderr
        assert "Traceback" not in result.stderr
        assert "Unclosed" not in result.stderr
    sweeps.report(bucket, f"{exports_prefix}/report.html")
    assert sweeps.plan(GRID_STUDY, bucket).stored_share == 1
    boundary_study = make_small_study("trials=400", "filters.fast.mu=[0.1,0.5]")
    assert sweeps.boundary(boundary_study, "fast_mu", out=bucket).boundary > 0.1
    assert sorted(open_storage(exports_prefix).list_entries()) == ["best.csv", "map.png", "report.html"]
    assert open_storage(bucket).read("figure.png").startswith(b"\x89PNG")
    assert [path.name for path in tmp_path.iterdir()] == ["grid.toml"]


def test_lease_blocks_a_second_writer_until_its_holder_is_killed(
    bucket, tmp_path, run_study, monkeypatch, count_simulated_trials
):
    monkeypatch.setattr(lease, "LEASE_TTL_SECONDS", 4)
    study = make_small_study("trials=100001", "steps=2000")
    (tmp_path / "long.toml").write_text(study.to_toml())
    setup_code = "simulation.CHECKPOINT_SECONDS = 0; lease.RENEWAL_INTERVAL_SECONDS = 0.1"
    with start_driver(tmp_path, "run", "long.toml", "-o", bucket, "--workers", "1", setup_code=setup_code) as process:
        wait_until(OutputDirectory(bucket).shards_directory.list_entries, process)
        with pytest.raises(sweeps.InputError, match="another run is writing"):
            sweeps.run(study, bucket)
    resumed_cube = sweeps.run(study, bucket)
    assert count_simulated_trials() < 4 * 100001
    assert_same_cube(resumed_cube, run_study(study), rtol=1e-7)


def test_write_after_losing_the_lease_is_rejected(bucket, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_INTERVAL_SECONDS", 0.05)
    output_directory = OutputDirectory(bucket)
    with output_directory.acquire_write_lock():
        open_storage(bucket).write(".lease", b"another writer's")
        wait_until(lambda: not output_directory.root.leases[0].is_held())
        with pytest.raises(sweeps.SweepsError, match="lost the write lease"):
            output_directory.shards_directory.write("late", b"")
    assert output_directory.root.read(".lease") == b"another writer's"


def test_invalid_prefix_endpoint_or_credentials_are_reported(bucket, monkeypatch):
    open_storage(bucket).write("thesis.tex", b"mine")
    with pytest.raises(sweeps.InputError, match="contains other files"):
        sweeps.run(make_small_study(), bucket)
    assert open_storage(bucket).list_entries() == ["thesis.tex"]
    with pytest.raises(sweeps.InputError, match="no cube here"):
        sweeps.open(f"{bucket}-absent")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{find_free_ports(1)[0]}")
    with pytest.raises(sweeps.SweepsError, match="Could not connect"):
        sweeps.run(make_small_study(), bucket)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(sweeps.InputError, match="no credentials"):
        sweeps.open(bucket)
