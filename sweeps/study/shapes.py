"""Validate the shape of a document's values with pydantic, and report a failure by its dotted key.

A validator in a model raises `ValueError` with a message that has no key path. `validate_shape` adds the path.
"""

from collections.abc import Collection
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, PlainValidator, Tag, ValidationError
from pydantic_core import ErrorDetails

from mixture.types import ParameterSpec
from sweeps.common.errors import InputError, format_suggestion
from sweeps.study.values import find_scalar_violation, format_value

ModelT = TypeVar("ModelT", bound=BaseModel)

_MODELS_BY_TAG: dict[str | int, type[BaseModel]] = {}


class TableModel(BaseModel):
    """A TOML table with fixed keys. A required field's description is the advice for a table that lacks it.

    Attributes:
        alternative_keys: Keys of other tables that are valid at the same position, to suggest for an unknown key.
    """

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)
    alternative_keys: ClassVar[tuple[str, ...]] = ()


def get_tag_name(model: type[BaseModel]) -> str:
    """Name a member of a tagged union.

    Args:
        model: The member.

    Returns:
        The name that the union's discriminator returns to select `model`.
    """
    return f"<{model.__name__}>"


def register_tag(model: type[BaseModel]) -> Tag:
    """Tag a member of a union, so that `validate_shape` can tell the tag from a key in an error's location.

    Args:
        model: The member.

    Returns:
        The annotation for `model` in the union.
    """
    _MODELS_BY_TAG[get_tag_name(model)] = model
    return Tag(get_tag_name(model))


def make_number_validator(spec: ParameterSpec) -> PlainValidator:
    """Make the annotation of a field that takes exactly one number.

    Args:
        spec: The bounds.

    Returns:
        A validator that gives an `int` if `spec.whole`, and otherwise a `float`.
    """

    def validate(raw_value: Any) -> float:
        if violation := find_scalar_violation(raw_value, spec):
            raise ValueError(violation)
        return int(raw_value) if spec.whole else float(raw_value)

    return PlainValidator(validate)


def validate_shape(key_path: str, raw_value: Any, model: type[ModelT]) -> ModelT:
    """Parse a value of a document as a model.

    Args:
        key_path: The dotted key of `raw_value`; empty for the whole document.
        raw_value: The unvalidated value.
        model: The expected shape.

    Returns:
        The instance of `model`.

    Raises:
        InputError: If `raw_value` has another shape. The message starts with the dotted key of the invalid part.
    """
    try:
        return model.model_validate(raw_value)
    except ValidationError as error:
        failures = error.errors(include_url=False)
    # A misspelled key is reported both as unknown and as missing, and only the former has a suggestion.
    failure = next((failure for failure in failures if failure["type"] == "extra_forbidden"), failures[0])
    raise _translate_failure(key_path, model, failure)


def validate_table(key_path: str, raw_value: Any, allowed_keys: Collection[str] | None = None) -> dict[str, Any]:
    """Validate a table whose keys depend on the registered rules or signal components, or are the user's own names.

    Args:
        key_path: The dotted key of the table.
        raw_value: The unvalidated value.
        allowed_keys: The valid keys, or None if any key is valid.

    Returns:
        `raw_value` itself.

    Raises:
        InputError: If `raw_value` is not a table, or has an unknown key.
    """
    if not isinstance(raw_value, dict):
        raise _build_table_error(key_path, raw_value)
    if allowed_keys is not None:
        for key in raw_value:
            if key not in allowed_keys:
                raise _build_unknown_key_error(key_path, key, allowed_keys)
    return raw_value


def build_missing_key_error(table_path: str, key: str, advice: str) -> InputError:
    """Build the error for a required key that a table lacks.

    Args:
        table_path: The dotted key of the table; empty for the whole document.
        key: The required key.
        advice: Whole sentences that say what to write.

    Returns:
        The error, for the caller to raise.
    """
    return InputError(f"{join_key_path(table_path, key)}: missing. {advice}")


def join_key_path(table_path: str, key: str) -> str:
    """Form the dotted path of a key.

    Args:
        table_path: The dotted key of the table; empty for the whole document.
        key: A key of the table.

    Returns:
        A path such as "signal.taps".
    """
    return f"{table_path}.{key}" if table_path else key


def _build_table_error(key_path: str, raw_value: Any) -> InputError:
    return InputError(f"{key_path}: expected a table, such as [{key_path}], not {format_value(raw_value)}.")


def _build_unknown_key_error(table_path: str, key: str, allowed_keys: Collection[str]) -> InputError:
    return InputError(f"{join_key_path(table_path, key)}: unknown key. {format_suggestion(key, allowed_keys)}")


def _translate_failure(key_path: str, model: type[BaseModel], failure: ErrorDetails) -> InputError:
    """Convert one of pydantic's failures in a `model` at `key_path` to this project's message."""
    location = list(failure["loc"])
    key = str(location.pop()) if failure["type"] in ("extra_forbidden", "missing") else ""
    for part in location:
        if part in _MODELS_BY_TAG:
            model = _MODELS_BY_TAG[part]
        else:
            key_path = join_key_path(key_path, str(part))

    match failure["type"]:
        case "extra_forbidden":
            assert issubclass(model, TableModel)
            return _build_unknown_key_error(key_path, key, [*model.model_fields, *model.alternative_keys])
        case "missing":
            return build_missing_key_error(key_path, key, model.model_fields[key].description or "")
        case "dict_type" | "model_type":
            return _build_table_error(key_path, failure["input"])
        case "list_type":
            problem = f"expected a list, not {format_value(failure['input'])}."
        case "too_short":
            problem = "the list is empty; give at least one value."
        case "too_long":
            problem = (
                f"{len(failure['input']):,} values is past the limit of {failure['ctx']['max_length']:,}. Use fewer."
            )
        case "value_error":
            problem = str(failure["ctx"]["error"])
        case _:
            problem = f"{failure['msg']}."
    return InputError(f"{key_path}: {problem}" if key_path else problem)
