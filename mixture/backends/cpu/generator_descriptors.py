"""What the kernels of a signal's generator read. A view that the signal does not need is empty."""

from typing import NamedTuple

from mixture.backends.cpu.descriptors import SignalBuffers
from mixture.simd.descriptors import Doubles, FieldScalars, FieldVectors, Integers, RealVectors, WordVectors

# Indices into `GeneratorDescriptor.position`.
NEWEST_INDEX = 0  # Of the delay lines' newest sample, after the last segment.
PREVIOUS_STEP_COUNT = 1  # The length of the last segment.
POSITION_LENGTH = 2


class InputDescriptor(NamedTuple):
    """The input's storage. Its windows, like the regressors, are located by `SignalBuffers.cursor`.

    Attributes:
        kernel_address: The cfunc that runs the input's scalar functions; 0 if it has none.
        scale: The factor on the excitation.
        coefficients: The scalar functions' argument.
        sizes: The scalar functions' argument.
        is_delay_line: Whether `windows` is a delay line. Otherwise it is `GeneratorDescriptor.normals`.
        has_state: Whether `excitation` is separate from `windows`.
        windows: The input. In a delay line, newer samples have lower indices.
        excitation: Indexed like `windows`.
        history_stream: The stream of a delay line's initial contents.
        recording: [sample].
    """

    kernel_address: int
    scale: float
    coefficients: Doubles
    sizes: Integers
    is_delay_line: int
    has_state: int
    windows: FieldVectors
    excitation: FieldVectors
    history_stream: WordVectors
    recording: FieldScalars


class NoiseDescriptor(NamedTuple):
    """The noise's storage.

    Attributes:
        kernel_address: The cfunc that runs the noise's scalar function; 0 if it has none.
        coefficients: The scalar function's argument.
        state: The scalar function's argument.
        words: One step's random words.
        stream: The stream of those words.
        recording: [sample].
    """

    kernel_address: int
    coefficients: Doubles
    state: RealVectors
    words: WordVectors
    stream: WordVectors
    recording: FieldScalars


class SystemDescriptor(NamedTuple):
    """The system's storage.

    Attributes:
        kernel_address: The cfunc that advances a time-varying system and computes its outputs; 0 if it is fixed.
        scale: The factor on the normals.
        coefficients: The scalar function's argument.
        uses_five_outputs: Whether a fixed system's outputs come from `compute_five_outputs`, which needs a delay line.
        regime_weights: [regime, length].
        trajectory: [step + 1, `stride`]; a time-varying system at each step of the segment, and at the next step.
        stride: See `trajectory`.
        streams: The streams of the normals.
    """

    kernel_address: int
    scale: float
    coefficients: Doubles
    uses_five_outputs: int
    regime_weights: FieldScalars
    trajectory: FieldVectors
    stride: int
    streams: WordVectors


class ScenarioDescriptor(NamedTuple):
    """The scenario's arguments.

    Attributes:
        coefficients: The scalar function's argument.
        sizes: The scalar function's argument.
        has_own_regressor: Whether `SignalBuffers.regressors` is a delay line separate from the input's.
    """

    coefficients: Doubles
    sizes: Integers
    has_own_regressor: int


class GeneratorDescriptor(NamedTuple):
    """A signal's generator.

    Attributes:
        seed: The signal's seed.
        length: The length of the input's window.
        regimes: `GeneratorParameters.regimes`, in row-major order.
        position: What the generator carries from one segment to the next.
        sample_streams: The streams of `normals`.
        normals: [step, sample]; at each step the noise's excitation, and then the input's.
        buffers: The results, which the filters read.
        input: The input's storage.
        noise: The noise's storage.
        system: The system's storage.
        scenario: The scenario's arguments.
    """

    seed: int
    length: int
    regimes: Doubles
    position: Integers
    sample_streams: WordVectors
    normals: FieldVectors
    buffers: SignalBuffers
    input: InputDescriptor
    noise: NoiseDescriptor
    system: SystemDescriptor
    scenario: ScenarioDescriptor
