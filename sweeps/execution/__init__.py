"""Run tasks on threads, on a Dask cluster or on SLURM.

`executor.Executor` is the contract, and `connection.open_executor` creates the implementation that the user selects.
"""
