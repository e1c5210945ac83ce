"""Run the `bss` commands and Python examples of the manual on short excerpts of the samples, and check its links."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.support.audio_fixtures import PODCAST_DIRECTORY, SAMPLE_DIRECTORY, write_audio_file

REPOSITORY_ROOT = SAMPLE_DIRECTORY.parent
PAGES = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").glob("*.md"))]
SAMPLE_RATE = 16_000
WAV_HEADER_BYTES = 44
EXTRA_FLAGS = {
    "compare": "--seeds 1",
    "mix": "--overwrite",
    "separate": "--overwrite",
    "train": "--overwrite --epochs 1 --steps 2 --width 8 --depth 1",
}
"""By subcommand, flags that shorten the run or let the examples of one page write to the same path."""
CODE_BLOCK_PATTERN = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)


def extract_code(page, language):
    """Return the concatenated fenced code blocks of `page` that are tagged with `language`."""
    blocks = CODE_BLOCK_PATTERN.findall(page.read_text(encoding="utf-8"))
    return "".join(code for tag, code in blocks if tag == language)


def extract_commands(page):
    """Yield the arguments of each `bss` command. The batch tests cover those that need a shell variable or Dask."""
    for line in extract_code(page, "sh").replace("\\\n", " ").splitlines():
        if (match := re.search(r"(?:^|\| |bin/)bss ([^|>#]*)", line)) and not re.search(r"\$|--scheduler", line):
            yield match[1].strip()


def extract_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.+)", CODE_BLOCK_PATTERN.sub("", page.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def read_sample_excerpt(relative_path, seconds=2.0):
    """Return the first `seconds` of a sample, which is repeated once to allow up to twice its duration."""
    return np.tile(soundfile.read(SAMPLE_DIRECTORY / relative_path)[0].T, 2).T[: int(seconds * SAMPLE_RATE)]


def write_example_inputs():
    """Write the input files that the documented commands name to the working directory."""
    mixture = read_sample_excerpt("two_talkers.wav")
    references = [read_sample_excerpt(f"two_talkers.refs/source_{number}.wav") for number in (1, 2)]
    signals = {"meeting": read_sample_excerpt("four_microphones.wav")}
    for stem in ["talk", "interview", "song", "voice", "recordings/day_1", "sample_audio/two_talkers"]:
        signals[stem] = mixture
        signals[f"{stem}.refs/source_1"], signals[f"{stem}.refs/source_2"] = references
    signals["left"], signals["right"] = mixture.T
    signals["alice"], signals["bob"] = references
    signals["one"], signals["two"] = np.add(references, 0.1 * mixture.T)
    for stem, gains in [("left_seat", [0.5, 0.2]), ("right_seat", [0.2, 0.5])]:
        signals[stem] = np.outer(0.5 ** np.arange(20), gains)
    for class_name, number in [("vocals", 1), ("bass", 2), ("speech", 1), ("background", 2)]:
        signals[f"stems/{class_name}/1"] = read_sample_excerpt(f"two_talkers.refs/source_{number}.wav", seconds=20)
    for name in ["anna", "ben"]:  # 5 s include a turn of each talker.
        signals[f"sample_podcast/{name}"] = read_sample_excerpt(PODCAST_DIRECTORY / f"{name}.wav", seconds=5)
    for stem, audio in signals.items():
        write_audio_file(f"{stem}.wav", audio, rate=SAMPLE_RATE)
    meeting = read_sample_excerpt("conversations/meeting.flac")
    write_audio_file("sample_audio/conversations/meeting.flac", meeting, rate=SAMPLE_RATE)
    Path("turns.rttm").write_text(
        "SPEAKER meeting 1 0 1.2 <NA> <NA> alice <NA> <NA>\nSPEAKER meeting 1 0.8 1.2 <NA> <NA> bob <NA> <NA>\n"
    )
    Path("array.csv").write_text("x,y\n0,0\n0.06,0\n0.12,0\n0.18,0\n")


@pytest.mark.parametrize("page", [page for page in PAGES if any(extract_commands(page))], ids=lambda page: page.name)
def test_documented_commands_succeed(bss, page):
    write_example_inputs()
    wav_bytes = Path("meeting.wav").read_bytes()
    for command in extract_commands(page):
        subcommand, *arguments = shlex.split(command)
        if subcommand == "train":
            pytest.importorskip("torch", reason="training needs PyTorch, from the extra `train`")
        stdin = wav_bytes[WAV_HEADER_BYTES:] if "--channels-in" in arguments else wav_bytes
        bss(command, *EXTRA_FLAGS.get(subcommand, "").split(), stdin=stdin)


def test_python_examples_separate_the_sample(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("sample_audio").symlink_to(SAMPLE_DIRECTORY)
    exec(extract_code(REPOSITORY_ROOT / "docs/python.md", "python"), {})
    sdrs_db = [float(line.split()[1]) for line in capsys.readouterr().out.splitlines()]
    assert len(sdrs_db) == 2
    assert min(sdrs_db) > 15


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for relative_path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / relative_path if relative_path else page
        assert target.exists()
        assert not anchor or anchor in extract_anchors(target), f"{target.name} has no heading for #{anchor}"
