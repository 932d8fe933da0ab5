"""The keys that select samples from a file, as in `{ file = "room.wav", channel = 0 }`, and their validation."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from sweeps.common.errors import InputError, format_suggestion

_NUMBER_LIMIT = 2**63


def _reject_empty_string(value: str) -> str:
    # Pydantic's `min_length` would also reject a path that is not valid UTF-8.
    if not value:
        raise ValueError("the string is empty")
    return value


def _convert_integral_float(value: object) -> object:
    """Convert a float such as 1e6, which is how TOML parses that notation, to an integer."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


_String = Annotated[str, AfterValidator(_reject_empty_string)]
_NonNegativeInteger = Annotated[int, Field(ge=0, lt=_NUMBER_LIMIT), BeforeValidator(_convert_integral_float)]
_PositiveInteger = Annotated[int, Field(ge=1, lt=_NUMBER_LIMIT), BeforeValidator(_convert_integral_float)]
# An integer rate keeps its type, so that messages quote it as it was written.
_Rate = Annotated[int, Field(gt=0, lt=_NUMBER_LIMIT)] | Annotated[float, Field(gt=0, lt=_NUMBER_LIMIT)]


class SampleFileTable(BaseModel):
    """The keys of the table syntax. Each field's description completes the message "expected ...".

    Attributes:
        file: The file's path.
        channel: The index of the channel or, with `iq`, of I.
        variable: The name of the variable or text column.
        start: The index of the first sample, before resampling.
        rate: The sample rate to resample to, in Hz. If the source rate is unknown, it only states the rate.
        length: The number of samples to keep, after resampling.
        decimal: The decimal mark of a text file.
        skip_rows: The number of lines to ignore at the start of a text file.
        iq: Whether to join two channels as I + jQ.
        dtype: The sample type of a raw file.
        source_rate: The sample rate of a file that states none, in Hz.
    """

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    file: _String = Field(description="a file path")
    channel: _NonNegativeInteger | None = Field(default=None, description="an integer, 0 or more")
    variable: _String | None = Field(default=None, description="a name in quotes")
    start: _NonNegativeInteger = Field(default=0, description="an integer, 0 or more")
    rate: _Rate | None = Field(default=None, description="a number of hertz above 0")
    length: _PositiveInteger | None = Field(default=None, description="an integer, 1 or more")
    decimal: Literal[",", "."] | None = Field(default=None, description='"," or "."')
    skip_rows: _NonNegativeInteger = Field(default=0, description="an integer, 0 or more")
    iq: bool = Field(default=False, description="true or false")
    dtype: _String | None = Field(default=None, description='a sample type in quotes, such as "<i2"')
    source_rate: _Rate | None = Field(default=None, description="a number of hertz above 0")

    @field_validator("*", mode="before")
    @classmethod
    def _reject_none(cls, value: object) -> object:
        """None marks an omitted key. TOML cannot store it, so it is invalid as an explicit value."""
        if value is None:
            raise ValueError("the value is None")
        return value

    def get_non_default_keys(self) -> dict[str, Any]:
        """Return the keys whose values differ from their defaults, with those values."""
        return self.model_dump(include=set(SampleFileTable.model_fields), exclude_defaults=True)


def parse_table(key_path: str, raw_value: object) -> SampleFileTable:
    """Validate a path or a table.

    Args:
        key_path: The dotted study key or the option that errors name.
        raw_value: A path, or a dict in the table syntax.

    Returns:
        The validated table. A path is a table with the single key `file`.

    Raises:
        InputError: For the first key that is unknown or has an invalid value, or else if `file` is missing.
    """
    is_table = isinstance(raw_value, dict)
    keys = raw_value if isinstance(raw_value, dict) else {"file": raw_value}
    try:
        return SampleFileTable.model_validate(keys)
    except ValidationError as error:
        invalid_fields = {detail["loc"][0] for detail in error.errors()}

    fields = SampleFileTable.model_fields
    for key, value in keys.items():
        if key not in fields:
            raise InputError(f"{key_path}.{key}: unknown key. {format_suggestion(key, fields)}")
        if key in invalid_fields:
            invalid_path = f"{key_path}.{key}" if is_table else key_path
            raise InputError(f"{invalid_path}: expected {fields[key].description}, not {value!r:.60}.")
    raise InputError(f'{key_path}.file: missing. Name the file, as in {{ file = "room.wav" }}.')
