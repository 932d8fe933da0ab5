"""Load the study that is saved in an output directory."""

from collections.abc import Iterable
from pathlib import Path

from sweeps.common.errors import InputError
from sweeps.output.directory import STUDY_FILE, OutputDirectory
from sweeps.output.status import read_status
from sweeps.study.assets import StudyAssets
from sweeps.study.document import RawStudy, Study
from sweeps.study.sources import parse_study_text


def load_stored_study(output_directory: OutputDirectory, trusted_digests: Iterable[str] | None = None) -> Study:
    """Load the study that was last run or submitted, independently of the original files that it names.

    Args:
        output_directory: The output directory.
        trusted_digests: The digests of the embedded rules that may run. With None no rule runs, and the study serves
            only to find and analyze stored accumulators.

    Returns:
        The validated study.

    Raises:
        InputError: `study.toml` is absent or invalid.
    """
    contents = output_directory.root.read(STUDY_FILE)
    if contents is None:
        raise InputError(
            f"{output_directory}: {STUDY_FILE} is absent because no study has been run here, so the sums to keep are "
            "unknown. Delete sums/ yourself."
        )
    origin = str(output_directory.root / STUDY_FILE)
    try:
        document = parse_study_text(contents.decode("utf-8-sig"), origin)
    except UnicodeDecodeError:
        raise InputError(f"{origin}: this is not UTF-8 text. Run the original study again to restore it.") from None
    assets = StudyAssets(
        Path(str(output_directory)),
        output_directory.root.read,
        executes_rules=trusted_digests is not None,
        trusted_digests=frozenset(trusted_digests or ()),
        detects_edits=False,
    )
    status = read_status(output_directory)
    study_name = status.name if status else "study"
    return Study.from_raw(RawStudy(study_name, origin, document, assets))
