"""Predictions of the excess mean-square error (EMSE) of filters and mixtures.

The modules, in the order in which data pass through them:

    modes             the uncorrelated directions of a regressor, and the distribution of its energy
    model             the members' moments Z, predicted without simulation (compiled in `moment_kernels`)
    normal_equations  a mixture's least-squares problem at each time, from predicted or simulated Z
    transient         a mixture's learning curve, from that problem (compiled in `mixture_kernels`)

`step_bounds` gives the largest stable step sizes, and `error_floors` the error of a filter that is too short.

Equation numbers are those of Kozat, Erdogan, Singer and Sayed, "Transient Analysis of Adaptive Affine Combinations",
IEEE Transactions on Signal Processing, 2011. In all equations `*` is the conjugate, σ² is the total variance of the
noise, and c is 1 for real data and 0 for complex data.
"""
