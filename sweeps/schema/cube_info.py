"""What a cube's attributes and coordinates say about the study that produced it."""

import enum
import re
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from sweeps.common.errors import InputError

STRUCTURAL_KEYS = ("rule", "taps", "count", "constraint", "m", "of", "start", "clip")
"""The keys of a filter or mixture that are not parameters of its rule."""

_CHANGE_STEP_PATTERN = re.compile(r"change\d*_at")


class CubeKind(enum.Enum):
    """How a cube was produced."""

    SIMULATED = "simulated"
    """By `run`, from a signal model. With `trials = 0` it holds theory only."""

    RECORDING = "recording"
    """By `apply`, from a recorded input and desired signal. It has no true system and no theory."""


class CoordinateOwner(NamedTuple):
    """The study key whose values a coordinate holds.

    Attributes:
        stage_name: The name of the filter or mixture.
        key: The key in its table, such as `mu`.
    """

    stage_name: str
    key: str


def get_coordinate_name(stage_name: str, key: str) -> str:
    """Name the coordinate, or the axis, of a filter's or mixture's key.

    Args:
        stage_name: The name of the filter or mixture.
        key: The key in its table.

    Returns:
        The name in the cube, such as `fast_mu`.
    """
    return f"{stage_name}_{key}"


def get_stage_name(group_path: str) -> str:
    """Extract the name of a filter or mixture from the path of its group.

    Args:
        group_path: Such as `filters/fast`.

    Returns:
        The last component of the path.
    """
    return group_path.rpartition("/")[2]


class CubeInfo:
    """A read-only description of a cube of any release: its kind, its stages, and the owners of its coordinates.

    A stage is a filter or a mixture, and has one group. The methods that take a `group` accept a Dataset from
    `get_group`, or any selection of its cells.

    Attributes:
        kind: How the cube was produced.
        has_trials: False if the cube holds theory only.
    """

    def __init__(self, cube: xr.DataTree) -> None:
        """Describe a cube. No values are read until they are needed.

        Args:
            cube: The root of a cube.

        Raises:
            InputError: If `cube` is one group of a cube.
        """
        if "groups" not in cube.attrs:
            raise InputError("cube: give the whole cube, not one of its groups. Select groups with `group`.")
        self._cube = cube
        self._group_paths: dict[str, str] = {get_stage_name(path): path for path in cube.attrs["groups"]}
        self.kind = CubeKind.RECORDING if "recording" in cube.attrs else CubeKind.SIMULATED
        self.has_trials = bool(cube.attrs["trials"])

    def __deepcopy__(self, memo: dict[int, Any]) -> "CubeInfo":
        # xarray deep-copies a Dataset's attributes, which must not copy the whole cube.
        return self

    @staticmethod
    def from_group(group: xr.Dataset) -> "CubeInfo":
        """Get the description of the cube that a group came from.

        Args:
            group: Any cells of a group.

        Returns:
            The instance whose `get_group` returned it.
        """
        info: CubeInfo = group.attrs["cube_info"]
        return info

    @property
    def is_recording(self) -> bool:
        """Whether the cube comes from `apply`."""
        return self.kind is CubeKind.RECORDING

    @property
    def default_variable(self) -> str:
        """The name of the curve that a figure shows by default."""
        if self.is_recording:
            return "erle"
        return "emse" if self.has_trials else "emse_theory"

    @property
    def stage_names(self) -> list[str]:
        """The names of the filters, then of the mixtures."""
        return list(self._group_paths)

    def get_group(self, stage_name: str) -> xr.Dataset:
        """Get the group of a stage, without reading its values.

        Args:
            stage_name: One of `stage_names`.

        Returns:
            The group, with the attributes `path`, `steps`, `window` and `cube_info` added.
        """
        path = self._group_paths[stage_name]
        timing = {key: self._cube.attrs[key] for key in ("steps", "window") if key in self._cube.attrs}
        return self._cube[path].to_dataset().assign_attrs(timing, path=path, cube_info=self)

    def get_owner(self, coordinate: str) -> CoordinateOwner | None:
        """Look up the stage that a coordinate belongs to.

        A prefix does not decide this: `lms_fast_mu` belongs to the filter `lms_fast`, not to the mixture `lms`.

        Args:
            coordinate: The name of a coordinate of any group.

        Returns:
            Its stage and key. None for a signal parameter, an entry of `[axes]`, or a dimension such as `t`.
        """
        return self._owners.get(coordinate)

    def get_stage_coordinates(self, stage_name: str) -> dict[str, str]:
        """List the coordinates that hold the keys of a stage, without those of its members.

        Args:
            stage_name: One of `stage_names`.

        Returns:
            The key of each coordinate, such as `{"fast_rule": "rule", "fast_mu": "mu"}`.
        """
        return {name: owner.key for name, owner in self._owners.items() if owner.stage_name == stage_name}

    @cached_property
    def _owners(self) -> dict[str, CoordinateOwner]:
        owners: dict[str, CoordinateOwner] = {}
        for stage_name, path in self._group_paths.items():
            group = self._cube[path].to_dataset()
            for key in (*STRUCTURAL_KEYS, *_list_rule_keys(stage_name, group)):
                coordinate = get_coordinate_name(stage_name, key)
                if coordinate in group.coords:
                    owners.setdefault(coordinate, CoordinateOwner(stage_name, key))
        return owners

    @staticmethod
    def is_mixture(group: xr.Dataset) -> bool:
        """Tell a mixture's group from a filter's.

        Args:
            group: Any cells of a group.

        Returns:
            Whether it is a mixture's.
        """
        return str(group.attrs["path"]).startswith("mixtures/")

    @staticmethod
    def has_clipped_weights(group: xr.Dataset) -> bool:
        """Check whether a stage has the key `clip`.

        Args:
            group: Any cells of a group.

        Returns:
            Whether its weights are clipped.
        """
        return get_coordinate_name(get_stage_name(group.attrs["path"]), "clip") in group.coords

    @staticmethod
    def find_delay_lines(group: xr.Dataset) -> xr.Variable:
        """Find the cells whose regressor is a delay line.

        Args:
            group: Any cells of a group.

        Returns:
            bool, over the axes that the regressor depends on.
        """
        if "regressor" not in group.coords:
            return xr.Variable((), False)
        is_delay_line: xr.Variable = group["regressor"].variable == "delay_line"
        return is_delay_line

    @staticmethod
    def find_noise_outliers(group: xr.Dataset) -> xr.Variable:
        """Find the cells whose noise has outliers, such as impulses, that add to `noise_variance`.

        Args:
            group: Any cells of a group, from its first window on.

        Returns:
            bool, over the axes that the noise depends on.
        """
        if "noise_power" not in group:
            return xr.Variable((), False)
        total_variance = group["noise_power"].variable.isel(t=0)
        has_outliers: xr.Variable = total_variance > (1 + 1e-9) * group["noise_variance"].variable
        return has_outliers

    @staticmethod
    def find_measured_mse(group: xr.Dataset) -> xr.Variable:
        """Find the cells whose noise is a recording, so that `mse` is measured rather than `emse` + σ².

        Args:
            group: Any cells of a group.

        Returns:
            bool, over the axes that the noise depends on.
        """
        if "noise" not in group.coords:
            return xr.Variable((), False)
        from mixture.signals.noise import NOISE_DISTRIBUTIONS

        noise = group["noise"].variable.to_base_variable()
        return noise.copy(data=~np.isin(noise.values, list(NOISE_DISTRIBUTIONS)))

    @staticmethod
    def find_unproven_bounds(stage_name: str, group: xr.Dataset) -> xr.Variable:
        """Find the cells in which a stage's step bound takes the regressors of a delay line as independent.

        Args:
            stage_name: The group's stage, or one of its members.
            group: Any cells of a group.

        Returns:
            bool, over the axes of the regressor and of the rule. False if the group lacks that stage's rule.
        """
        rule_coordinate = get_coordinate_name(stage_name, "rule")
        if "regressor" not in group.coords or rule_coordinate not in group.coords:
            return xr.Variable((), False)
        is_unproven: xr.Variable = CubeInfo.find_delay_lines(group) & (group[rule_coordinate].variable == "lms")
        return is_unproven

    def find_longer_than(self, group: xr.Dataset, max_taps: int) -> xr.Variable:
        """Find the cells in which the system, the filter or a member has more than `max_taps` taps.

        Args:
            group: Any cells of a group.
            max_taps: The greatest length that does not count.

        Returns:
            bool, over the axes that the lengths depend on.
        """
        is_longer = xr.Variable((), False)
        for name in ("taps", *(get_coordinate_name(stage_name, "taps") for stage_name in self._group_paths)):
            if name in group.coords and group[name].dtype.kind in "if":
                is_longer = is_longer | (group[name].variable > max_taps)
        return is_longer

    @staticmethod
    def list_change_steps(group: xr.Dataset) -> tuple[int, ...]:
        """List the steps at which the signal changes.

        Args:
            group: Any cells of a group.

        Returns:
            The distinct steps of all of those cells, in ascending order.
        """
        steps: set[int] = set()
        for name in group.coords:
            if _CHANGE_STEP_PATTERN.fullmatch(str(name)):
                steps.update(int(step) for step in group[name].values.flat)
        return tuple(sorted(steps))


def _list_rule_keys(stage_name: str, group: xr.Dataset) -> list[str]:
    """List the parameters of every rule that a stage uses."""
    from mixture.rules import RULES  # This imports Numba, which most readers of a cube do not need.

    # Reading a cube never imports a custom rule, so its keys are stored.
    custom_keys = group.attrs.get("rule_keys", {})
    keys: list[str] = []
    for rule_name in dict.fromkeys(group[get_coordinate_name(stage_name, "rule")].values.ravel().tolist()):
        if rule_name in RULES:
            keys.extend(parameter.name for parameter in RULES[rule_name].keys)
        else:
            keys.extend(custom_keys.get(rule_name, []))
    return keys
