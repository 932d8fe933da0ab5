"""64-bit content hashes of nodes. Equal hashes mean equal sums, so hashes deduplicate nodes and key stored records.

Stored records are found by these values, so no edit here may change the hash of an existing node. A new field or key
must leave the hash unchanged while it has its default value.
"""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture import NUMERICS_VERSION
from mixture.graph.stages import CombinerOptions, StageTable
from mixture.graph.timeline import Timeline
from mixture.signals.random import splitmix64
from mixture.signals.spec import Signal, encode_numbers
from mixture.types import Booleans, Indices

NodeHashes = NDArray[np.uint64]

_MEMBER_SET_TAG = b"team"
_POSITIONAL_OPTIONS = ("start", "clip")


def _hash_bytes(data: bytes) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.blake2b(data, digest_size=8).digest()))


def _extend(hashes: NodeHashes, values: NDArray[Any]) -> NodeHashes:
    extended: NodeHashes = splitmix64(splitmix64(hashes) ^ values.astype(np.uint64))
    return extended


def hash_signal(signal: Signal, timeline: Timeline, optional_statistics: Sequence[str] = ()) -> np.uint64:
    """Hash what every node on a signal has in common.

    Args:
        signal: The signal.
        timeline: The study's timeline.
        optional_statistics: The names of the statistics that the study adds to each record. Records that hold
            different statistics thereby have different hashes, so none can be misread as another.

    Returns:
        The hash.
    """
    data = encode_numbers([NUMERICS_VERSION, timeline.steps, timeline.window]) + signal.encode()
    if len(timeline.extra_edges):
        data += b"edges" + timeline.extra_edges.astype("<i8").tobytes()
    if optional_statistics:
        data += b"statistics" + repr(list(optional_statistics)).encode()
    return _hash_bytes(data)


def _hash_stages(
    hashes: NodeHashes, stages: StageTable, rule_names: Sequence[str], weight_counts: Indices
) -> NodeHashes:
    """Extend each stage's hash by its rule, the parameters that the rule uses, and the rule's revision."""
    hashes = hashes.copy()
    for rule_index, (name, rule) in enumerate(zip(rule_names, stages.rules, strict=True)):
        mask = stages.rule_index == rule_index
        rule_hashes = hashes[mask] ^ _hash_bytes((rule.digest or name).encode())
        for key_index in range(len(rule.keys)):
            # Adding 0.0 turns −0.0 into 0.0.
            rule_hashes = _extend(rule_hashes, (stages.parameters[mask, key_index] + 0.0).view(np.uint64))
        if rule.revision:
            is_revised = weight_counts[mask] >= rule.revision_min_size
            rule_hashes = np.where(is_revised, _extend(rule_hashes, np.array([rule.revision])), rule_hashes)
        hashes[mask] = rule_hashes
    return hashes


def hash_filters(
    signal_hashes: NodeHashes, stages: StageTable, rule_names: Sequence[str], taps: Indices, default_taps: Indices
) -> NodeHashes:
    """Hash filters.

    Args:
        signal_hashes: [filter].
        stages: [filter].
        rule_names: The name in the study of each of `stages.rules`.
        taps: [filter].
        default_taps: [filter]; the length of its signal's system.

    Returns:
        [filter].
    """
    hashes = np.where(taps == default_taps, signal_hashes, _extend(signal_hashes, taps))
    return _hash_stages(hashes, stages, rule_names, taps)


def hash_member_sets(members: Indices, stage_hashes: NodeHashes) -> NodeHashes:
    """Hash member sets. The order of the members counts.

    Args:
        members: [member set, member]; indices into `stage_hashes`, padded with −1.
        stage_hashes: The hashes of the filters or combiners.

    Returns:
        [member set].
    """
    hashes = np.full(len(members), _hash_bytes(_MEMBER_SET_TAG))
    for column in members.T:
        hashes = np.where(column >= 0, _extend(hashes, stage_hashes[column]), hashes)
    return hashes


def hash_options(options: CombinerOptions) -> np.uint64:
    """Hash a combiner's options.

    Args:
        options: The options.

    Returns:
        The hash, which is 0 if every option has its default value.
    """
    if options == CombinerOptions():
        return np.uint64(0)
    text = repr(tuple(getattr(options, name) for name in _POSITIONAL_OPTIONS))
    for field in sorted(dataclasses.fields(options), key=lambda field: field.name):
        value = getattr(options, field.name)
        if field.name not in _POSITIONAL_OPTIONS and value != field.default:
            text += f" {field.name}={value!r}"
    return _hash_bytes(text.encode())


def hash_combiners(
    member_set_hashes: NodeHashes,
    stages: StageTable,
    rule_names: Sequence[str],
    member_counts: Indices,
    is_affine: Booleans,
    options_hashes: NodeHashes,
) -> NodeHashes:
    """Hash combiners.

    Args:
        member_set_hashes: [combiner].
        stages: [combiner].
        rule_names: The name in the study of each of `stages.rules`.
        member_counts: [combiner].
        is_affine: [combiner].
        options_hashes: [combiner]; from `hash_options`.

    Returns:
        [combiner].
    """
    hashes = _extend(member_set_hashes ^ options_hashes, is_affine)
    return _hash_stages(hashes, stages, rule_names, member_counts - is_affine)
