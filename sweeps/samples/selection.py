"""Which samples of which file to read, and the error messages that quote that selection."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fractions import Fraction

from sweeps.common.errors import InputError
from sweeps.samples.table_syntax import SampleFileTable, parse_table

MAX_RATIO_TERM = 400_000
"""The limit on the terms of a resampling ratio. The resampler's filter has 20 taps for each unit of the larger."""
_RESAMPLER_HALF_LENGTH = 10
"""The number of samples, at the lower of the two rates, that the resampler's filter looks ahead."""
_MAX_LISTED_NAMES = 8


class SampleSelection(SampleFileTable):
    """A validated table, with the logic that every format reader uses to apply its keys.

    Attributes:
        key_path: The dotted study key or the option that errors name.
        max_samples: The limit on the number of samples, after resampling.
    """

    key_path: str
    max_samples: int

    @property
    def selected_channel_count(self) -> int:
        """The number of channels to read: 2 with `iq`, and otherwise 1."""
        return 2 if self.iq else 1

    @property
    def confirms_first_row(self) -> bool:
        """Whether `skip_rows = 0` is explicit, which confirms that the first row is not a header."""
        return self.skip_rows == 0 and "skip_rows" in self.model_fields_set

    def build_error(self, problem: str, **suggested_keys: object) -> InputError:
        """Build an error that names the study key and the file.

        Args:
            problem: The cause and the advice, without a final period.
            **suggested_keys: Keys that resolve the problem. If there are any, the message ends with the whole table.

        Returns:
            The error, for the caller to raise.
        """
        message = f"{self.key_path}: {self.file}: {problem}"
        if suggested_keys:
            keys = self.get_non_default_keys()
            if self.confirms_first_row:
                keys["skip_rows"] = 0
            message += f", as in {format_table_syntax(keys | suggested_keys)}"
        return InputError(f"{message}.")

    def build_source_rate_error(self, problem: str, source_rate: float) -> InputError:
        """Build an error that suggests a value of `source_rate`.

        Args:
            problem: The cause and the advice, without a final period.
            source_rate: The suggested rate in Hz.

        Returns:
            The error, for the caller to raise.
        """
        return self.build_error(problem, source_rate=int(source_rate) if source_rate % 1 == 0 else source_rate)

    @contextmanager
    def translate_read_errors(self, format_name: str) -> Iterator[None]:
        """Report any exception of a format library as a damaged file.

        Args:
            format_name: The expected format, which completes the message "the file is damaged, or is not ...".

        Raises:
            InputError: In place of any exception but a `MemoryError`.
        """
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:  # For a damaged file, the libraries raise exceptions of almost any type.
            raise self.build_error(f"the file is damaged, or is not {format_name}") from error

    def select_channels(
        self, channel_count: int, noun: str, names: Sequence[str] = (), suggested_channel: int = 0
    ) -> list[int]:
        """Apply `channel` and `iq`.

        Args:
            channel_count: The number of channels in the file.
            noun: The term for a channel in messages, such as "column".
            names: The channels' names, if the file has any.
            suggested_channel: The value of `channel` that the message suggests if the key is required but missing.

        Returns:
            The index of the selected channel or, with `iq`, the indices of I and Q.

        Raises:
            InputError: If the selection is ambiguous or out of range.
        """
        if channel_count < self.selected_channel_count:
            raise self.build_error(f"`iq` joins two {noun}s, but the file has only one")
        if self.channel is None and channel_count > self.selected_channel_count:
            raise self._build_channel_error(channel_count, noun, names, suggested_channel)
        first_index = self.channel or 0
        stop_index = first_index + self.selected_channel_count
        if first_index >= channel_count:
            raise self.build_error(
                f"`channel` counts from 0 and the last {noun} is {channel_count - 1}, not {first_index}"
            )
        if stop_index > channel_count:
            raise self.build_error(f"`iq` takes Q from the {noun} after I, but {noun} {first_index} is the last")
        return list(range(first_index, stop_index))

    def _build_channel_error(
        self, channel_count: int, noun: str, names: Sequence[str], suggested_channel: int
    ) -> InputError:
        problem = f"the file has {channel_count:,} {noun}s"
        if names:
            ellipsis = ", ..." if channel_count > _MAX_LISTED_NAMES else ""
            problem += f" ({', '.join(names[:_MAX_LISTED_NAMES])}{ellipsis})"
        if self.iq:
            advice = "Give the index of I, counted from 0, as `channel`; Q is the next"
            return self.build_error(f"{problem}. {advice}", channel=max(suggested_channel - 1, 0))
        return self.build_error(f"{problem}. Choose one with `channel`, counted from 0", channel=suggested_channel)

    def resolve_source_rate(
        self, file_rate: float | None, possible_rates: Mapping[str, float] | None = None
    ) -> float | None:
        """Reconcile `source_rate` and `rate` with the rates in the file.

        Args:
            file_rate: The rate in Hz that the file's format states for the samples, if any.
            possible_rates: Numbers elsewhere in the file that may be the rate, by their labels. They are never used,
                but `rate` alone is rejected if one differs from it, since resampling may be intended.

        Returns:
            The sample rate of the file's samples in Hz, or None if it is unknown.

        Raises:
            InputError: If a key contradicts the file.
        """
        if file_rate is not None:
            if self.source_rate not in (None, file_rate):
                raise self.build_error(
                    f"`source_rate` is {self.source_rate:.12g} Hz, but the file states {file_rate:.12g} Hz. "
                    "Remove `source_rate`"
                )
            return file_rate
        if self.source_rate is None and self.rate is not None:
            for label, possible_rate in (possible_rates or {}).items():
                if possible_rate != self.rate:
                    raise self.build_source_rate_error(
                        f"`rate` is {self.rate:.12g} Hz, but {label} suggests that the samples are at "
                        f"{possible_rate:.12g} Hz. State their rate with `source_rate`",
                        possible_rate,
                    )
        return self.source_rate

    def compute_resampling_ratio(self, source_rate: float | None) -> Fraction:
        """Compute the number of output samples for each sample of the file.

        Args:
            source_rate: The file's sample rate in Hz, if known.

        Returns:
            `rate / source_rate`, or 1 if either is unknown.

        Raises:
            InputError: If the ratio needs a term above `MAX_RATIO_TERM`.
        """
        if self.rate is None or source_rate is None:
            return Fraction(1)
        ratio = (Fraction(self.rate) / Fraction(source_rate)).limit_denominator(MAX_RATIO_TERM)
        if not 0 < ratio.numerator <= MAX_RATIO_TERM:
            raise self.build_error(
                f"cannot resample from {source_rate:.12g} Hz to {self.rate:.12g} Hz. "
                "Use a `rate` closer to the source rate"
            )
        return ratio

    def compute_stop_index(self, source_rate: float | None) -> int:
        """Compute how far the file must be read.

        Args:
            source_rate: The file's sample rate in Hz, if known.

        Returns:
            The number of the file's samples that suffice to fill `length`, or else to exceed `max_samples`.
        """
        output_count = min(self.length or math.inf, self.max_samples + 1)
        ratio = self.compute_resampling_ratio(source_rate)
        lookahead = 0 if ratio == 1 else _RESAMPLER_HALF_LENGTH * max(ratio, Fraction(1))
        return self.start + math.ceil((output_count + lookahead) / ratio)

    def select_span(self, sample_count: int, source_rate: float | None, *, is_exact: bool = True) -> slice:
        """Apply `start`, `length` and `max_samples`.

        Args:
            sample_count: The number of samples in the file.
            source_rate: Their rate in Hz, if known.
            is_exact: False if counting stopped at `compute_stop_index`, so that the file may have more samples.

        Returns:
            The range of the file's samples to load.

        Raises:
            InputError: If the range is empty, extends beyond the file, or exceeds `max_samples`.
        """
        if not sample_count:
            raise self.build_error("the file contains no samples")
        if self.start >= sample_count:
            raise self.build_error(
                f"`start` counts from 0 and the last sample is {sample_count - 1:,}, not {self.start:,}"
            )
        available_count = math.ceil((sample_count - self.start) * self.compute_resampling_ratio(source_rate))
        output_count = self.length or available_count
        if min(output_count, available_count) > self.max_samples:
            subject = f"{output_count:,} samples" if is_exact or self.length else "the number of samples"
            problem = f"{subject} exceeds the limit of {self.max_samples:,}. Select fewer with `length`"
            raise self.build_error(problem, length=self.max_samples)
        if output_count > available_count:
            raise self.build_error(f"`length` is {output_count:,}, but only {available_count:,} samples are available")
        return slice(self.start, min(sample_count, self.compute_stop_index(source_rate)))


def parse_selection(key_path: str, raw_value: object, max_samples: int) -> SampleSelection:
    """Validate a path or a table, and bind it to the context in which it is read.

    Args:
        key_path: The dotted study key or the option that errors name.
        raw_value: A path, or a dict in the table syntax.
        max_samples: The limit on the number of samples, after resampling.

    Returns:
        The selection.

    Raises:
        InputError: If a key is unknown, invalid or missing.
    """
    table = parse_table(key_path, raw_value)
    return SampleSelection(key_path=key_path, max_samples=max_samples, **table.model_dump(exclude_unset=True))


def format_table_syntax(keys: Mapping[str, object]) -> str:
    """Format a selection's keys for a message.

    Args:
        keys: The keys and their values.

    Returns:
        An inline TOML table that can be pasted into a study or onto the command line.
    """
    entries = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()]
    return f"{{ {', '.join(entries)} }}"
