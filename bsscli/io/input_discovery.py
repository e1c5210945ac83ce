"""Resolve command-line paths to recordings, their references and unique relative output paths."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bsscli.errors import UsageError
from bsscli.io.audio_formats import AUDIO_SUFFIXES
from bsscli.io.output_directory import list_non_source_files, list_result_files
from bsscli.text import escape_unprintable

STDIN = Path("-")
REFERENCES_SUFFIX = ".refs"


@dataclass(frozen=True)
class InputRecording:
    """The input files of one recording, and the location of its result."""

    paths: tuple[Path, ...]
    """One multichannel file, or one file per microphone."""
    relative_path: Path
    """The result directory, relative to --out."""
    references: tuple[Path, ...] = ()
    """The files given by --reference. If empty, the files in <stem>.refs/ are used."""

    @property
    def name(self) -> str:
        return get_display_name(self.paths[0])

    @property
    def stem(self) -> str:
        return get_input_stem(self.paths[0])

    @property
    def is_piped(self) -> bool:
        """Whether the input is a pipe, which can be read only once and only by the process that inherited it."""
        return any(path in (STDIN, Path("/dev/stdin")) or path.is_relative_to("/dev/fd") for path in self.paths)

    def find_references(self) -> Sequence[Path]:
        if self.references or self.paths[0] == STDIN:
            return self.references
        directory = get_references_directory(self.paths[0])
        return list_audio_files(directory) if directory.is_dir() else ()


def get_display_name(path: Path) -> str:
    return "stdin" if path == STDIN else escape_unprintable(path)


def get_input_stem(path: Path) -> str:
    return "stdin" if path == STDIN else path.stem


def get_references_directory(recording_path: Path) -> Path:
    return recording_path.parent / (recording_path.stem + REFERENCES_SUFFIX)


def find_inputs(
    arguments: Sequence[Path], *, out: Path | None = None, references: Sequence[Path] = (), merge: bool = False
) -> list[InputRecording]:
    """Return the recordings in `arguments`, without duplicates and each with a unique `relative_path`.

    Directories are searched recursively, except for the output directory `out`.
    """
    inputs_by_path: dict[str, InputRecording] = {}
    for argument in arguments:
        for recording in _expand_argument(argument, out):
            inputs_by_path.setdefault(os.path.abspath(recording.paths[0]), recording)  # noqa: PTH100  (a symlink is a separate input)
    inputs = list(inputs_by_path.values())
    if merge:
        inputs = [replace(inputs[0], paths=tuple(recording.paths[0] for recording in inputs))]
    if references:
        if len(inputs) > 1:
            raise UsageError(
                f"--reference is for one recording, but there are {len(inputs)}. "
                "Put the references of each recording in <stem>.refs/ beside it."
            )
        inputs = [replace(inputs[0], references=tuple(expand_directories(references)))]
    inputs = _disambiguate_output_paths(inputs)
    if out and len(inputs) > 1:
        _check_inputs_not_replaced(inputs, out)
    return inputs


def expand_directories(paths: Sequence[Path]) -> list[Path]:
    """Replace each directory in `paths` by its audio files. A directory without any is kept, and fails when opened."""
    expanded = []
    for path in paths:
        if path.is_dir():
            excluded_names = list_non_source_files(path)
            expanded += [file for file in list_audio_files(path) if file.name not in excluded_names] or [path]
        else:
            expanded.append(path)
    return expanded


def list_audio_files(directory: Path) -> list[Path]:
    return [path for path in _list_entries(directory) if path.suffix.lower() in AUDIO_SUFFIXES and not path.is_dir()]


def _list_entries(directory: Path) -> list[Path]:
    """List the non-hidden entries of `directory` in natural sort order: 2 before 10."""

    def get_natural_sort_key(path: Path) -> list[int | str]:
        return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", path.name))]

    return sorted(
        sorted(path for path in directory.iterdir() if not path.name.startswith(".")), key=get_natural_sort_key
    )


def _expand_argument(argument: Path, out: Path | None) -> list[InputRecording]:
    if argument == STDIN:
        return [InputRecording((STDIN,), Path("stdin"))]
    if not os.path.isdir(argument):  # noqa: PTH112  (an inaccessible path fails later, as one input)
        return [InputRecording((argument,), _strip_suffix(Path(argument.name)))]
    files = list(_search_directory(argument, {out.resolve()} if out else set()))
    if files in ([], [argument]):
        return [InputRecording((argument,), Path(argument.resolve().name))]
    return [InputRecording((path,), _strip_suffix(path.relative_to(argument))) for path in files]


def _search_directory(directory: Path, skipped: set[Path]) -> Iterator[Path]:
    """Yield the audio files under `directory`, except references, results and directories in `skipped`.

    Visited directories are added to `skipped`, so that symlinks cause no duplicates or cycles.
    An unreadable directory is yielded itself, so that it fails as one input without stopping the batch.
    """
    skipped.add(directory.resolve())
    try:
        files, subdirectories = list_audio_files(directory), list(filter(Path.is_dir, _list_entries(directory)))
    except OSError:
        yield directory
        return
    result_names = list_result_files(directory)
    yield from (path for path in files if path.name not in result_names)
    for path in subdirectories:
        if path.suffix != REFERENCES_SUFFIX and path.resolve() not in skipped:
            yield from _search_directory(path, skipped)


def _strip_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.stem.strip(".") else path


def _disambiguate_output_paths(inputs: list[InputRecording]) -> list[InputRecording]:
    """Make each `relative_path` unique: add the parent directories that differ and, if necessary, the suffix."""
    for keep_suffix in (False, True):
        for colliding_indices in _find_collisions(inputs, fold_path):
            paths = [
                inputs[index].paths[0].parent.resolve() / inputs[index].paths[0].name for index in colliding_indices
            ]
            common_parent = os.path.commonpath([path.parent for path in paths])
            for index, path in zip(colliding_indices, paths, strict=True):
                distinct_path = path.relative_to(common_parent)
                relative_path = inputs[index].relative_path.parent / (
                    distinct_path if keep_suffix else _strip_suffix(distinct_path)
                )
                inputs[index] = replace(inputs[index], relative_path=relative_path)
    # Inputs that still differ only in case are on a file system that distinguishes case.
    for first, second, *_ in _find_collisions(inputs, str):
        raise UsageError(f"{inputs[first].name} and {inputs[second].name} would share an output directory. Rename one.")
    return inputs


def _check_inputs_not_replaced(inputs: Sequence[InputRecording], out: Path) -> None:
    """Raise UsageError if one job's result would replace another job's input. Each job checks only its own inputs."""
    result_directories = {(out / recording.relative_path).resolve() for recording in inputs}
    for recording in inputs:
        path = Path(os.path.realpath(recording.paths[0]))
        if path.parent in result_directories and path.name in list_result_files(path.parent):
            raise UsageError(f"{recording.name} is an input, but a result would replace it. Choose another --out.")


def fold_path(path: Path) -> str:
    """Return `path` without the differences that macOS ignores: case, and the encoding of accents."""
    return unicodedata.normalize("NFD", str(path)).casefold()


def _find_collisions(inputs: list[InputRecording], get_key: Callable[[Path], str]) -> list[list[int]]:
    """Return the groups of indices into `inputs` whose `relative_path` has the same key."""
    indices_by_path = defaultdict(list)
    for index, recording in enumerate(inputs):
        indices_by_path[get_key(recording.relative_path)].append(index)
    return [indices for indices in indices_by_path.values() if len(indices) > 1]
