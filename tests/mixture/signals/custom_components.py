"""A noise and a scenario that use the parts of the contract which no built-in component uses.

Numba's disk cache identifies them by class name, so clear it after editing a scalar function here. As a script, under
NUMBA_ENABLE_CUDASIM=1, this module saves the CUDA generator's samples of `SIGNAL` to the path in its argument.
"""

import sys

import numpy as np

from mixture.signals.inputs import InputFilter
from mixture.signals.keys import declare_number
from mixture.signals.noise import NOISE_DISTRIBUTIONS, Noise
from mixture.signals.scenarios import SCENARIOS, Scenario
from mixture.signals.spec import Signal
from mixture.types import ParameterSpec

REFERENCE_WEIGHTS = [0.0, 0.25, 1.0]
DELAY = 4
POLE = 0.5
CUDA_TRIAL = 5


class AutoregressiveNoise(Noise):
    name = "autoregressive"
    keys = (declare_number(ParameterSpec("pole"), "pole of the noise"),)
    state_size = 2
    word_count = 0

    @staticmethod
    def make_sample_generator():
        def generate(normal, scale, words, component, state, coefficients):
            state[component] = coefficients[0] * state[component] + normal
            return state[component]

        return generate


class Equalization(Scenario):
    name = "equalization"
    keys = (declare_number(ParameterSpec("delay", whole=True), "decision delay", "steps"),)
    has_own_regressor = True

    @property
    def input_length(self):
        return self.compute_sizes()[0] + 1

    def compute_sizes(self):
        return (int(self.get_parameter("delay")),)

    def compute_reference_weights(self):
        return np.array([REFERENCE_WEIGHTS])

    @staticmethod
    def make_sample_generator():
        def generate(inputs, output, noise, regressor, coefficients, sizes):
            regressor[0] = output + noise
            return inputs[sizes[0]], 0.0 * noise

        return generate


SIGNAL = Signal(
    system=(1.0, 0.5, -0.25),
    noise_variance=0.1,
    is_complex=True,
    delay_line=True,
    input_model=InputFilter((1.0, 0.5), (1.0, -0.3)),
    noise=AutoregressiveNoise.name,
    drift=1e-3,
    steps=150,
    scenario=Equalization.name,
    parameters=(("delay", DELAY), ("pole", POLE)),
)


def run_cuda_generator(signal):
    """Return [step, value] for `CUDA_TRIAL`: the regressor, the reference weights, the target, and the noise."""
    from mixture.backends.cuda.device_functions import compile_device_kernel
    from mixture.backends.cuda.generator import make_generator
    from mixture.backends.cuda.generator_parameters import make_specialization, upload_parameters

    specialization = make_specialization(signal, signal.taps)
    begin_regime, generate_sample, advance_system = make_generator(specialization)
    words = np.zeros(specialization.word_count, np.uint32)
    state = np.zeros(specialization.state_size, complex)
    rows = []

    def run_trial(parameters):
        begin_regime(words, state, parameters, CUDA_TRIAL, 0)
        for step in range(signal.steps):
            regressor, weights, target, noise = generate_sample(words, state, parameters, CUDA_TRIAL, step)
            rows.append([*regressor[: signal.taps], *weights[: signal.taps], target, noise])
            advance_system(words, state, parameters, step)

    run_trial.__module__ = "mixture.test"  # Only the package's functions are converted to device functions.
    compile_device_kernel(run_trial, "test")[1, 1](upload_parameters(signal, specialization.length)[0])
    return np.array(rows)


if __name__ == "__main__":
    NOISE_DISTRIBUTIONS[AutoregressiveNoise.name] = AutoregressiveNoise
    SCENARIOS[Equalization.name] = Equalization
    np.save(sys.argv[1], run_cuda_generator(SIGNAL))
