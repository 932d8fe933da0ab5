"""The logic behind the public functions that run, monitor and maintain studies.

`runner.StudyRunner` connects to an executor, locks the output directory, reports progress, plans and simulates.
Its clients are `runner.run_to_completion`, `boundary_search`, `recorded_run`, `snapshots` and `submission`.
"""
