"""The CPU time of `bsscli.Stream` on one thread, as a fraction of the audio's duration, and of its slowest block."""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

import bsscli

BLOCK_SECONDS = 0.032


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=48_000)
    parser.add_argument("--channels", type=int, default=8)
    parser.add_argument("--sources", type=int, nargs="+", default=[2, 4, 8])
    parser.add_argument("--seconds", type=int, default=20)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    envelopes = np.repeat(rng.random((10 * args.seconds, args.channels)), args.rate // 10, axis=0)
    mixture = (envelopes * rng.normal(size=envelopes.shape)) @ rng.normal(size=(args.channels, args.channels))
    blocks = np.array_split(mixture.astype(np.float32), round(args.seconds / BLOCK_SECONDS))
    for source_count in args.sources:
        stream, block_seconds = bsscli.Stream(args.rate, args.channels, sources=source_count), []
        with threadpool_limits(1):
            for block in blocks:
                start = time.process_time()
                stream.process(block)
                block_seconds.append(time.process_time() - start)
        print(
            f"{source_count} sources: {sum(block_seconds) / args.seconds:.2f} CPU seconds per second, "
            f"slowest block {1000 * max(block_seconds):.0f} ms"
        )


if __name__ == "__main__":
    main()
