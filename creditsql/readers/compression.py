"""Decompresses a file, because only a plain file can be sampled or read in parallel."""

import gzip
import lzma
import shutil
import zipfile
import zlib
from pathlib import Path

from creditsql.errors import DataError

_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
_BUFFER_BYTES = 64 * 1024


def decompress_file(path: Path, output_directory: Path) -> Path:
    """Decompress `path` into the new `output_directory`.

    Returns:
        The decompressed file, or `path` if it is not compressed.

    Raises:
        DataError: The file is corrupt, or is a ZIP archive with more or fewer than one file.
    """
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        return path
    import pyarrow as pa

    output_directory.mkdir()
    output_path = output_directory / path.stem
    try:
        if suffix == ".zip":
            return _extract_zip(path, output_directory)
        if suffix == ".xz":
            _decompress_xz(path, output_path)
            return output_path
        # Unlike the bz2 module, Arrow reports a corrupt second stream.
        stream = gzip.open(path) if suffix == ".gz" else pa.input_stream(path, "bz2" if suffix == ".bz2" else "zstd")  # noqa: SIM115
        with stream, output_path.open("wb") as output:
            shutil.copyfileobj(stream, output)
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise DataError(f"{path.name} cannot be decompressed: {error}. Copy or export it again.") from None
    return output_path


def _extract_zip(path: Path, output_directory: Path) -> Path:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise DataError(f"{path.name} holds {len(names)} files, not one. Extract it, and name the file of loans.")
        return Path(archive.extract(names[0], output_directory))


def _decompress_xz(path: Path, output_path: Path) -> None:
    """`lzma.open` treats a corrupt second stream as the end of the file."""
    decompressor = lzma.LZMADecompressor()
    with path.open("rb") as file, output_path.open("wb") as output:
        while data := decompressor.unused_data + file.read(_BUFFER_BYTES):
            if decompressor.eof:
                data = data.lstrip(b"\0")  # the padding between streams
                if not data:
                    break
                decompressor = lzma.LZMADecompressor()
            output.write(decompressor.decompress(data))
        if not decompressor.eof or file.read(1):
            raise EOFError("a stream is incomplete")
