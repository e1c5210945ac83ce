"""Generate training stems of synthetic singing and of a band for `bss train`, and held-out songs for evaluation.

    python benchmarks/recipes/vocals_band.py OUT [--soundfont FILE]

Writes OUT/vocals, OUT/band and OUT/songs. Needs the dependencies of speech_music.py, and the rooms extra.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from instruments import render_pieces
from speech_music import RATE, SOUNDFONT, write_normalized
from voices import synthesize_singing

STEM_COUNT = 120
SONG_COUNT = 12


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--soundfont", type=Path, default=SOUNDFONT)
    args, rng = parser.parse_args(), np.random.default_rng(1)
    for index, piece in enumerate(render_pieces(STEM_COUNT, RATE, args.soundfont, rng)):
        write_normalized(
            args.output_directory / "vocals" / f"{index:03}.wav", synthesize_singing(len(piece), RATE, rng)
        )
        write_normalized(args.output_directory / "band" / f"{index:03}.wav", piece)
    for index, piece in enumerate(render_pieces(2 * SONG_COUNT, RATE, args.soundfont, rng).reshape(SONG_COUNT, -1)):
        with tempfile.TemporaryDirectory() as directory:
            write_normalized(Path(directory, "1.wav"), synthesize_singing(len(piece), RATE, rng))
            write_normalized(Path(directory, "2.wav"), piece)
            vocals_doa, band_doa = rng.permutation([rng.integers(-60, -10), rng.integers(10, 60)])
            rt60 = rng.uniform(0.2, 0.6)
            room_flags = f"--room 6,5,3 --rt60 {rt60:.2f} --doa={vocals_doa},{band_doa} --equal-power --snr 45"
            song_path = args.output_directory / "songs" / f"{index:02}.wav"
            subprocess.run(
                [sys.executable, "-m", "bsscli", "mix", directory, "-o", song_path, *room_flags.split()], check=True
            )


if __name__ == "__main__":
    main()
