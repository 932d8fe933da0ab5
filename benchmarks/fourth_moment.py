"""Whether `lag` gains from κ's measured fourth moment in place of the Gaussian one.

Two variants scale `lag`'s fourth-order terms by γ = E‖κ‖⁴ / (its Gaussian value): "weights" only those from
the weights' error, "all" also J_o's. They are compared on Fig. 2, and then on random cells.
Run as `python -m benchmarks.fourth_moment`.
"""

import numpy as np

from tests.support import reference

STEPS = 1500
TRIALS = 4000
WINDOW = 10
CELL_COUNT = 120


def predict_emse(variant, moments, moment_ratio, mu, noise_variance, c):
    """Run the recursion of `lag`, or of a variant. Symbols are those of docs/theory.md.

    Args:
        variant: "lag", "weights" or "all".
        moments: R [step, weight, weight], p [step, weight], D [step], J_o [step], and the initial weight.
        moment_ratio: γ, [step].
        mu: The mixture's step size.
        noise_variance: σ².
        c: 1 for real data, and 0 for complex.

    Returns:
        The predicted emse, [step].
    """
    r, p, d, optimal_emse, initial_weight = moments
    b = np.full(p.shape[1], initial_weight)
    v = 0 * r[0]
    curve = []
    for t in range(STEPS):
        gamma = 1 if variant == "lag" else moment_ratio[t]
        h = p[t] - r[t] @ b
        rv = r[t] @ v
        emse = (d[t] - b.conj() @ (p[t] + h) + np.trace(rv)).real
        curve.append(emse)
        scaled_emse = gamma * emse if variant == "all" else gamma * (emse - optimal_emse[t]) + optimal_emse[t]
        outer = np.outer(h, h.conj())
        second_order = r[t] * (scaled_emse + noise_variance) + gamma * (1 + c) * (rv @ r[t] + outer) - outer
        b = b + mu * h
        v = v - mu * (rv + rv.conj().T) + mu**2 * second_order
        v = (v + v.conj().T) / 2
    return np.array(curve)


def compute_rms_gaps(rng, noise_variance, snr_db, is_complex, filters, mixture):
    """Simulate one cell in NumPy, and compare each variant with it.

    Args:
        rng: The source of the signals.
        noise_variance: σ².
        snr_db: The signal-to-noise ratio.
        is_complex: Whether the signals are complex.
        filters: The table of each member.
        mixture: `constraint`, and either `mu` or `bound_fraction`, the fraction of its bound that `mu` is.

    Returns:
        The RMS gap in dB by variant; None if a trial diverges.
    """
    system = reference.make_scaled_system(noise_variance, snr_db)
    u = reference.draw_gaussian(rng, (STEPS, TRIALS, len(system)), is_complex)
    noise = noise_variance**0.5 * reference.draw_gaussian(rng, (STEPS, TRIALS), is_complex)
    member_signals = reference.simulate_members(filters, system, u, noise)
    is_affine = mixture["constraint"] == "affine"
    c = 0 if is_complex else 1
    r, p, d, _, optimal_emse = reference.solve_normal_equations(member_signals, is_affine)
    trace_r = np.einsum("tii->t", r).real
    trace_r_squared = np.einsum("tij,tji->t", r, r).real
    mu = mixture.get("mu") or mixture["bound_fraction"] * 2 / ((2 + c) * trace_r.max())
    table = {"rule": "lms", "mu": mu, "constraint": mixture["constraint"]}
    excess_error, _ = reference.simulate_mixture(table, member_signals, noise)
    if not reference.find_survivors(1e6 * (system @ system + noise_variance), excess_error).all():
        return None

    kappa = member_signals @ reference.build_selectors(len(filters), is_affine)[0].T
    moment_ratio = ((abs(kappa) ** 2).sum(-1) ** 2).mean(1) / (trace_r**2 + (1 + c) * trace_r_squared + 1e-300)
    simulated = reference.average_windows((abs(excess_error) ** 2).mean(1), WINDOW)
    moments = (r, p, d, optimal_emse, 1 / len(filters))
    gaps = {}
    for variant in ("lag", "weights", "all"):
        curve = predict_emse(variant, moments, moment_ratio, mu, noise_variance, c)
        gap_db = 10 * np.log10(simulated / reference.average_windows(curve, WINDOW))
        gaps[variant] = np.sqrt(np.mean(gap_db**2))
    return gaps


def draw_random_cell(rng):
    """Draw the settings of a cell.

    Args:
        rng: The source of randomness.

    Returns:
        The arguments of `compute_rms_gaps` after `rng`.
    """
    step_sizes = [rng.uniform(0.02, 0.11), rng.uniform(0.001, 0.005), rng.uniform(0.008, 0.015)]
    member_count = rng.choice([2, 2, 3])
    filters = []
    for mu in step_sizes[:member_count]:
        filters.append({"rule": "lms", "mu": mu} if rng.random() < 0.7 else {"rule": "nlms", "mu": 7 * mu})
    mixture = {
        "constraint": rng.choice(["affine", "unconstrained"], p=[0.7, 0.3]),
        "bound_fraction": 10 ** rng.uniform(-1.5, -0.2),
    }
    noise_variance = rng.choice([0.1, 0.3, 1.0])
    snr_db = rng.uniform(0, 25)
    is_complex = rng.random() < 0.3
    return noise_variance, snr_db, is_complex, filters, mixture


def format_gaps(gaps):
    """Summarize RMS gaps.

    Args:
        gaps: In dB, [cell].

    Returns:
        Their median, mean and maximum as text.
    """
    return f"median {np.median(gaps):.3f}, mean {gaps.mean():.3f}, worst {gaps.max():.2f}"


def main():
    """Print the gaps on Fig. 2, and on the random cells."""
    rng = np.random.default_rng(0)
    fig2_filters = [{"rule": "lms", "mu": 0.1}, {"rule": "lms", "mu": 0.002}]
    fig2_gaps = compute_rms_gaps(rng, 0.3, 20, False, fig2_filters, {"constraint": "affine", "mu": 0.012})
    print("Fig. 2, RMS gap in dB:", ", ".join(f"{variant} {gap:.3f}" for variant, gap in fig2_gaps.items()))
    all_cells = [compute_rms_gaps(rng, *draw_random_cell(rng)) for _ in range(CELL_COUNT)]
    stable_cells = [cell for cell in all_cells if cell is not None]
    lag_gaps = np.array([cell["lag"] for cell in stable_cells])
    print(f"{len(lag_gaps)} random cells; lag: {format_gaps(lag_gaps)}")
    for variant in ("weights", "all"):
        gaps = np.array([cell[variant] for cell in stable_cells])
        better_count = (gaps < lag_gaps - 0.01).sum()
        worse_count = (gaps > lag_gaps + 0.01).sum()
        print(f"{variant}: {format_gaps(gaps)}; better by 0.01 dB in {better_count}, worse by as much in {worse_count}")


if __name__ == "__main__":
    main()
