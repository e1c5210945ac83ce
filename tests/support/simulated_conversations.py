"""Seeded simulated conversations, in which talkers take turns."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from bsscli import Turn
from tests.support.simulated_rooms import RATE, get_scene_doas, simulate_images, synthesize_speech

TURN_SECONDS, OVERLAP_SECONDS = 3.0, 0.4


@dataclass(frozen=True)
class Conversation:
    mixture: np.ndarray
    """Shape (samples, channels)."""
    references: np.ndarray
    """The images at the first microphone, shape (samples, talkers)."""
    turns: tuple[Turn, ...]

    @property
    def rttm_rows(self):
        return [(f"talker_{turn.source}", turn.start, turn.end) for turn in self.turns]


@cache
def simulate_conversation(talker_sequence=(0, 1, 2, 0, 2, 1), channel_count=2, snr_db=40, seed=0):
    """Simulate one turn for each entry of `talker_sequence`, in white noise. Successive turns overlap."""
    rng, talker_count = np.random.default_rng(seed), max(talker_sequence) + 1
    turns = tuple(
        Turn(talker, index * TURN_SECONDS, (index + 1) * TURN_SECONDS + OVERLAP_SECONDS)
        for index, talker in enumerate(talker_sequence)
    )
    speech = synthesize_speech(talker_count, turns[-1].end + 0.5, rng)
    dry_signals = np.zeros_like(speech)
    for turn in turns:
        interval = turn.source, slice(round(turn.start * RATE), round(turn.end * RATE))
        dry_signals[interval] = speech[interval]
    images = 0.05 * simulate_images(dry_signals, get_scene_doas(talker_count), channel_count, rng, echo=0.05)
    mixture = images.sum(axis=0)
    mixture += mixture.std() * 10 ** (-snr_db / 20) * rng.normal(size=mixture.shape)
    mixture.flags.writeable = images.flags.writeable = False
    return Conversation(mixture.T, images[:, 0].T, turns)
