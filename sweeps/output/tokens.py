"""The token file that proves that a worker and the submitting process share an output directory."""

from sweeps.common.errors import SweepsError
from sweeps.output.directory import OutputDirectory


def write_token(location: str, name: str, token: str) -> str:
    """Write a token on a worker, for the submitting process to read back. No directory is created.

    Args:
        location: The path or URL of the output directory.
        name: The name of the token file.
        token: Its contents.

    Returns:
        The reason why the write failed, or "" if it succeeded.
    """
    try:
        output_directory = OutputDirectory(location)
        if not output_directory.is_initialized():
            return "the output directory does not exist there"
        output_directory.root.write(name, token.encode())
    except (OSError, SweepsError) as error:
        return str(error)
    return ""
