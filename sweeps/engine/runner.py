"""`StudyRunner`, which connects, locks, reports, plans, simulates and publishes for every kind of run."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial

import numpy as np

from mixture.types import Indices
from sweeps.cube.builder import write_cube
from sweeps.cube.checksums import is_cube_intact
from sweeps.engine import capacity
from sweeps.engine.failures import FailureLog
from sweeps.engine.points import Evaluation, Points
from sweeps.engine.preflight import build_validated_plan, plan_run
from sweeps.engine.progress import ProgressReporter
from sweeps.engine.run_hashes import compute_progress_hash, compute_run_hash, find_finished_cube
from sweeps.engine.simulation import Simulation
from sweeps.engine.targets import compute_finished_mask, compute_target_trials
from sweeps.execution.connection import Resources, open_executor
from sweeps.execution.executor import Executor
from sweeps.output.accumulators import AccumulatorStore
from sweeps.output.directory import OutputDirectory
from sweeps.output.ownership import RECORDED_RUN_HASH
from sweeps.output.status import Status, write_status
from sweeps.planning.plan import Plan
from sweeps.storage.paths import StoragePath
from sweeps.study.document import Study

FIRST_CUBE_SECONDS = 20.0
"""The minimum time before a run publishes its first unfinished cube."""

PUBLICATION_INTERVAL_RATIO = 10.0
"""The time between unfinished cubes, as a multiple of the time that it takes to publish one."""

_MAX_RESIZE_RATIO = 4
"""If the cluster grows or shrinks by more than this factor, the remaining work is partitioned again."""


class StudyRunner:
    """Runs the simulations of one study on some resources, and stores their results in one output directory.

    All work happens inside one of four contexts. `start_run`, `start_search` and `start_recorded_run` hold the write
    lock and keep status.json up to date. `connect` writes nothing.

    Example:
        >>> runner = StudyRunner(study, output_directory, Resources())
        >>> with runner.start_search("search.toml"):
        ...     points = Points("fast", {"fast_mu": xarray.Variable("fast_mu", [0.1, 0.3])})
        ...     diverged_counts = runner.evaluate(points, trials=1000).count_diverged_trials()

    Attributes:
        study: The study.
        output_directory: The directory that holds its accumulators and cubes.
        resources: The executor's size and address, and the device that simulates.
        reporter: The receiver of all progress, notices and failures.
    """

    def __init__(
        self,
        study: Study,
        output_directory: OutputDirectory,
        resources: Resources,
        *,
        progress: bool | None = None,
        status: Status | None = None,
    ) -> None:
        """Create a runner. Nothing is connected or written yet.

        Args:
            study: The study.
            output_directory: The directory that holds its accumulators and cubes.
            resources: The executor's size and address, and the device that simulates.
            progress: Whether to show progress bars; by default, only in terminals and notebooks.
            status: The status record of a submitted run, to update in place of a new one.
        """
        self.study = study
        self.output_directory = output_directory
        self.resources = resources
        if status is None:
            status = Status(study.name, "", device=resources.device)
        self.reporter = ProgressReporter(status, progress)
        self._executor: Executor | None = None
        self._run_simulation: Simulation | None = None
        self._round_count = 0

    @cached_property
    def run_hash(self) -> str:
        """The hash that names the cubes of `start_run`."""
        return compute_run_hash(self.study)

    @property
    def executor(self) -> Executor:
        """The executor of the context that is open."""
        if self._executor is None:
            raise RuntimeError("StudyRunner.executor is available only inside connect() or a start_*() context.")
        return self._executor

    @contextmanager
    def connect(self) -> Iterator[None]:
        """Open the executor and the progress display, without writing to the output directory."""
        with self.reporter, open_executor(self.resources, self.reporter) as executor:
            self._executor = executor
            try:
                yield
            finally:
                self._executor = None

    @contextmanager
    def start_run(self) -> Iterator[None]:
        """Make the study the output directory's current one, for `simulate_grid` and `publish`.

        Raises:
            InputError: On entry, if the study fails its preflight checks or another run holds the write lock.
            SweepsError: On exit, if any task failed on every attempt.
        """
        plan = plan_run(self.study, self.output_directory, self.resources.local_thread_count)
        with self._start_writing(self.run_hash, partial(self.output_directory.begin_study, self.study)):
            simulation = self._open_simulation(plan)
            self._run_simulation = simulation
            try:
                yield
            finally:
                self._run_simulation = None
            simulation.failures.raise_if_any()

    @contextmanager
    def start_search(self, study_file_name: str) -> Iterator[None]:
        """Start a sequence of calls to `evaluate`. The output directory's current study and cube stay as they are.

        Args:
            study_file_name: The file in the output directory that receives the study, such as "boundary.toml".

        Raises:
            InputError: Another run holds the write lock.
        """
        with self._start_writing("", partial(self.output_directory.save_study, self.study, study_file_name)):
            yield

    @contextmanager
    def start_recorded_run(self) -> Iterator[None]:
        """Unpublish the previous results, for a client that runs the study on a recording and stores no accumulators.

        Raises:
            InputError: Another run holds the write lock.
        """
        with self._start_writing(RECORDED_RUN_HASH, self.output_directory.unpublish_results):
            yield

    @contextmanager
    def _start_writing(self, run_hash: str, prepare_directory: Callable[[], None]) -> Iterator[None]:
        """Connect, lock, and call `prepare_directory` before the status names `run_hash`, since readers rely on it."""
        self.reporter.status.run_hash = run_hash
        with self.connect(), self.output_directory.acquire_write_lock():
            prepare_directory()
            with self.reporter.record_status(self.output_directory):
                yield

    def _open_simulation(self, plan: Plan) -> Simulation:
        """Index the stored accumulators of `plan`. This is the only point at which the backend is chosen."""
        accumulators = AccumulatorStore(self.output_directory.shards_directory, plan)
        return Simulation(plan, accumulators, self.executor, self.reporter, self.resources.backend)

    def _get_run_simulation(self) -> Simulation:
        if self._run_simulation is None:
            raise RuntimeError("StudyRunner.simulate_grid() and publish() are available only inside start_run().")
        return self._run_simulation

    def evaluate(self, points: Points, trials: int) -> Evaluation:
        """Simulate a batch of points. They share their signals, and stored trials are not simulated again.

        Call it inside `start_search` or `start_run`, which hold the write lock.

        Args:
            points: The cells to simulate.
            trials: The number of trials that each of them must reach.

        Returns:
            The accumulators of the points.

        Raises:
            InputError: A point is invalid, or the batch needs more memory or disk space than is free.
            SweepsError: A task failed on every attempt.
        """
        plan = build_validated_plan(points.build_grid(self.study, trials))
        nodes = points.select_nodes(plan)
        simulation = self._open_simulation(plan)
        target_trials = np.zeros(len(plan.node_hashes), np.intp)
        target_trials[nodes] = trials
        missing_mask = simulation.accumulators.trial_counts < target_trials
        capacity.check_plan(plan, missing_mask, self.output_directory.root, thread_count=1)
        if missing_mask.any():
            self._round_count += 1
            simulation.run(target_trials, f"Round {self._round_count}")
            simulation.failures.raise_if_any()
        return Evaluation(plan, simulation.accumulators, nodes)

    def simulate_grid(self) -> None:
        """Simulate every cell of the study to its `trials` or `precision_db`, and publish unfinished cubes meanwhile.

        Call it inside `start_run`. The nodes of a failed task are left unfinished, and the others continue.
        """
        simulation = self._get_run_simulation()
        target_trials = compute_target_trials(simulation.plan, simulation.accumulators)
        self.reporter.status.completed_fraction = simulation.compute_completed_fraction(target_trials)
        cube_seconds = _estimate_publication_seconds(simulation.plan, self.executor.thread_count)
        publication_time = time.monotonic() + max(FIRST_CUBE_SECONDS, PUBLICATION_INTERVAL_RATIO * cube_seconds)
        while (target_trials > simulation.accumulators.trial_counts).any():
            start_time = time.monotonic()
            if start_time > publication_time:
                self.publish("Publishing")
                cube_seconds = time.monotonic() - start_time
                publication_time = time.monotonic() + PUBLICATION_INTERVAL_RATIO * cube_seconds
            self._simulate_until(publication_time, target_trials)
            target_trials = compute_target_trials(simulation.plan, simulation.accumulators)
            target_trials[simulation.failures.node_mask] = 0
        if not simulation.failures.node_mask.any():
            simulation.accumulators.finalize_checkpoints()

    def _simulate_until(self, deadline: float, target_trials: Indices) -> None:
        """Simulate until the targets or the monotonic `deadline` are reached, or the cluster is resized."""
        simulation = self._get_run_simulation()
        thread_count = self.executor.thread_count

        def should_stop() -> bool:
            size_ratio = self.executor.thread_count / thread_count
            return time.monotonic() > deadline or not 1 / _MAX_RESIZE_RATIO <= size_ratio <= _MAX_RESIZE_RATIO

        phase = "Simulating"
        if simulation.plan.grid.precision_db is not None:
            phase = f"To {target_trials.max():,} trials"
        simulation.run(target_trials, phase, simulation.compute_completed_fraction(target_trials), should_stop)

    def publish(self, phase: str = "Analysing") -> StoragePath:
        """Build a cube of the study's stored accumulators, and make it the current one. Call it inside `start_run`.

        Args:
            phase: The label of the progress bar, and the phase in the status.

        Returns:
            The path of the cube. Its `finished` attribute is false if any cell needs more trials.
        """
        simulation = self._get_run_simulation()
        plan = simulation.plan
        accumulators = simulation.accumulators
        finished_mask = compute_finished_mask(plan, accumulators)
        self.reporter.begin_phase(phase)
        name_prefix = self.run_hash
        if not finished_mask.all():
            name_prefix = f"{compute_progress_hash(self.output_directory, self.run_hash)}-{self.run_hash}"
        with self.output_directory.publish_cube(name_prefix) as cube:
            write_cube(cube, self.study, plan, accumulators, finished_mask, self.executor, simulation.failures)
        return cube

    def write_snapshot(self, cube: StoragePath, plan: Plan, accumulators: AccumulatorStore) -> None:
        """Build a cube outside the output directory, without publishing it. Call it inside `connect`.

        Args:
            cube: The path of the new cube.
            plan: The plan of the study's grid.
            accumulators: The stored records of `plan`, opened for reading.

        Raises:
            SweepsError: A task failed on every attempt.
        """
        self.reporter.begin_phase("Analysing the run so far")
        failures = FailureLog(plan, self.reporter)
        finished_mask = compute_finished_mask(plan, accumulators)
        write_cube(cube, self.study, plan, accumulators, finished_mask, self.executor, failures)
        failures.raise_if_any()

    def run_to_completion(self) -> StoragePath:
        """Bring the output directory up to date with the study. An intact, finished cube is reused without planning.

        Returns:
            The path of the finished cube.

        Raises:
            InputError: The study fails its preflight checks, or another run holds the write lock.
            SweepsError: A task failed on every attempt, the run was cancelled, or the cluster became unavailable.
        """
        cube = self._reuse_finished_cube()
        if cube is not None:
            return cube
        with self.start_run():
            self.simulate_grid()
            return self.publish()

    def _reuse_finished_cube(self) -> StoragePath | None:
        """If the current cube is this run's and is intact, record the run as finished and return that cube."""
        if find_finished_cube(self.output_directory, self.run_hash) is None:
            return None
        with self.output_directory.acquire_write_lock():
            cube = find_finished_cube(self.output_directory, self.run_hash)  # It may have been replaced meanwhile.
            if cube is None or not is_cube_intact(cube):
                return None
            self.output_directory.begin_study(self.study)
            status = self.reporter.status
            status.run_hash = self.run_hash
            status.state = "finished"
            status.completed_fraction = 1.0
            write_status(self.output_directory, status)
        return cube


def _estimate_publication_seconds(plan: Plan, thread_count: int) -> float:
    """Estimate roughly: the driver reads the records and writes the results, and workers solve the mixture theories."""
    weight_counts = plan.graph.combiner_weight_counts
    theory_seconds = 1e-9 * plan.grid.timeline.steps * float((15 * weight_counts + weight_counts**3 / 2).sum())
    return 1e-7 * float(plan.record_lengths.sum()) + theory_seconds / thread_count
