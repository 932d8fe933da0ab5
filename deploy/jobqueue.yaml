# Settings for `--cluster slurm`. Copy this file to ~/.config/dask/ and adapt it to your site. See docs/deploy.md.
jobqueue:
  slurm:
    # The size of one job. `--workers CORES` determines how many jobs are queued.
    cores: 16
    memory: 32GiB
    processes: 1 # Kernels release the GIL, so one process can use all of a job's cores.
    walltime: "04:00:00"
    queue: null # The partition; null is the site's default.
    account: null
    interface: null # For example ib0, if nodes cannot reach the driver by its host name.
    shared-temp-directory: "~" # Holds the run's temporary key. Every node must be able to read it.
    log-directory: slurm-logs
    job-script-prologue: [] # For example "module load python".
