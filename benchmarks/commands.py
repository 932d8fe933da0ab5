"""Wall time and peak memory of whole commands. Run as `python -m benchmarks.commands` on Linux."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import sweeps
from benchmarks.studies import make_every_rule_study, make_step_grid
from benchmarks.timing import measure_command
from tests.support import browser

STUDIES = {
    "rules": make_every_rule_study(),
    "tiny": make_step_grid(2, 2, 2, "trials=64"),
    "grid16": make_step_grid(16, 16, 16, "trials=2048"),
    "theory": make_step_grid(47, 47, 47, "trials=0", "window=100"),
    "pairs": make_step_grid(317, 317, 1, "trials=0", "window=100"),
    "million": make_step_grid(100, 100, 100, "trials=32", "window=100"),
    "map64": make_step_grid(64, 1, 64, "trials=1000", "steps=2000"),
    "large": make_step_grid(47, 47, 47, "trials=64", "window=100"),
}
EVERY_RULE_COMMAND = "every rule, kernels not yet compiled"
RUN_COMMANDS = {
    "--help": "--help",
    EVERY_RULE_COMMAND: "run rules.toml",
    "a small study, kernels not yet compiled": "run fig2 --set trials=200 -o first",
    "a small study, kernels cached": "run fig2 --set trials=200 -o second",
    "fig2": "run fig2",
    "fig2 at ten times the trials": "run fig2 --set trials=2000000 -o long",
    "the 16³ grid": "run grid16.toml",
    "the same again": "run grid16.toml",
    "theory only, 47³ cells": "run theory.toml",
    "theory only, 317² cells, each a different pair of filters": "run pairs.toml",
    "47³ cells at 64 trials": "run large.toml",
    "stability": "run stability",
    "a 64 × 64 map with no divergence": "run map64.toml",
    "100³ cells at 32 trials": "run million.toml",
    "the same again, finished": "run million.toml",
    "2³ cells": "run tiny.toml",
    "echo, compiling": "run echo",
    "echo": "run echo -o again",
    "apply, compiling": "apply echo --input x.npy --desired d.npy",
    "apply: echo's 19 cells on a minute at 16 kHz": "apply echo --input x.npy --desired d.npy",
}
READING_COMMANDS = {
    "info": "info {cube}",
    "query, one curve": "query {cube} --at fast_mu=0.1 --at slow_mu=0.01 --at mix_lms_mu=0.012 --show emse",
    "query --min emse": "query {cube} --min emse",
    "plot, one cell": "plot {cube} --at fast_mu=0.1 --at slow_mu=0.01 --at mix_lms_mu=0.012 -o plot.png",
    "map --show gain_db": "map {cube} --x fast_mu --y slow_mu --at mix_lms_mu=0.012 --show gain_db -o map.png",
    "compare": "compare {cube}",
    "report": "report {cube} -o report.html",
    "status": "status {cube}",
}
CUBE_NAMES = ("tiny", "large", "million")


def list_commands():
    """List the name and the command line of each measurement, in the order in which they must run."""
    commands = list(RUN_COMMANDS.items())
    for name, template in READING_COMMANDS.items():
        for cube_name in CUBE_NAMES:
            commands.append((f"{name} on {cube_name}", template.format(cube=f"results/{cube_name}")))
    return commands


def measure_click_seconds(chromium, output_directory):
    """Time the explorer, from a click on the map until the browser holds the new curve.

    Args:
        chromium: The path of the browser.
        output_directory: That of the study `million`.

    Returns:
        The longest of five times, in seconds.
    """
    emse = sweeps.open(output_directory)["mixtures/mix_lms"].emse
    durations = []
    with browser.start_server(output_directory) as address, sync_playwright() as playwright:
        page = browser.launch_browser(playwright, chromium).new_page(viewport={"width": 1600, "height": 900})
        page.goto(address)
        for index in range(5, 100, 20):
            cell = emse[index, 99 - index, 50].load()
            position = browser.locate_map_point(page, cell.fast_mu.item(), cell.slow_mu.item())
            start = time.perf_counter()
            page.mouse.click(*position)
            browser.wait_for_curve(page, cell)
            durations.append(time.perf_counter() - start)
    return max(durations)


def main():
    """Print the time and the memory of each command."""
    with tempfile.TemporaryDirectory() as directory:
        for name, study in STUDIES.items():
            Path(directory, f"{name}.toml").write_text(study.to_toml())
        for name, samples in zip("xd", np.random.default_rng(0).standard_normal((2, 960_000)), strict=True):
            np.save(Path(directory, name), samples)
        for name, command_line in list_commands():
            # A separate cache leaves the kernels of the later commands uncompiled.
            cache_name = "kernels-every-rule" if name == EVERY_RULE_COMMAND else "kernels"
            environment = os.environ | {"NUMBA_CACHE_DIR": f"{directory}/{cache_name}"}
            seconds, megabytes = measure_command(directory, *command_line.split(), environment=environment)
            print(f"{name:60} {seconds:6.2f} s  {megabytes:4.0f} MB")
        if chromium := shutil.which("chromium"):
            click_seconds = measure_click_seconds(chromium, Path(directory, "results/million"))
            print(f"an explorer click on those, slowest of five: {click_seconds:.2f} s")


if __name__ == "__main__":
    main()
