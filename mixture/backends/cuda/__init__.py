"""The NVIDIA GPU backend, with one thread for each trial of each thread task. It needs the `gpu` extra."""
