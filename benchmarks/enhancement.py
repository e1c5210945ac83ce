"""Score `bsscli.separate` with no options by SI-SDR and STOI, as a user of real recordings runs it.

    python benchmarks/enhancement.py CORPUS [--groups noisy,meeting]

Each case is GROUP/NAME.wav, with a reference per talker in NAME.refs/. Reference k is talker k at the first channel or,
in a group named by --close, at channel k. A talker without an output improves by 0 dB. Needs the extra `benchmarks`.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile as sf
from pystoi import stoi

import bsscli


def score_case(path: Path, is_close: bool) -> tuple[np.ndarray, bool]:
    """Return each talker's SI-SDR improvement, STOI before and STOI after, and whether the count is right."""
    mixture, rate = sf.read(path, dtype="float32")
    references = [sf.read(each)[0] for each in sorted(path.with_suffix(".refs").iterdir())]
    sources = bsscli.separate(mixture, rate).sources
    outputs = {score.reference: index for index, score in enumerate(bsscli.evaluate(sources, references, rate).scores)}
    rows = []
    for talker, reference in enumerate(references):
        before = mixture[:, talker * is_close]
        signals = before, sources[:, outputs[talker]] if talker in outputs else before
        si_sdrs = [bsscli.evaluate([signal], [reference], rate).scores[0].si_sdr for signal in signals]
        rows.append([si_sdrs[1] - si_sdrs[0], *(stoi(reference, signal, rate) for signal in signals)])
    return np.array(rows), sources.shape[1] == len(references)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--groups", help="default: all")
    parser.add_argument("--close", default="podcast,devices", help="the groups with a microphone per talker")
    args = parser.parse_args()
    groups = (
        args.groups.split(",") if args.groups else sorted({path.parent.name for path in args.corpus.glob("*/*.wav")})
    )
    print("| Group | Cases | Counted right | Improvement, dB | Worst talker | STOI before | After | Worst change |")
    for group in groups:
        paths = sorted((args.corpus / group).glob("*.wav"))
        cases, counts = zip(*(score_case(path, group in args.close.split(",")) for path in paths), strict=True)
        (gain_db, before, after), rows = np.mean([case.mean(axis=0) for case in cases], axis=0), np.vstack(cases)
        print(
            f"| {group} | {len(paths)} | {sum(counts)} | {gain_db:.1f} | {rows[:, 0].min():.1f} | {before:.2f} "
            f"| {after:.2f} | {(rows[:, 2] - rows[:, 1]).min():+.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
