"""Output audio formats, and the filename suffixes of input audio."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AudioFormat:
    container: str
    subtype: str
    sample_bytes: int

    @property
    def suffix(self) -> str:
        return "." + self.container.lower()


FLOAT32_WAV = AudioFormat("WAV", "FLOAT", 4)
FORMATS = {
    "float32": FLOAT32_WAV,
    "pcm16": AudioFormat("WAV", "PCM_16", 2),
    "pcm24": AudioFormat("WAV", "PCM_24", 3),
    "flac": AudioFormat("FLAC", "PCM_24", 3),
}
DEFAULT_FORMAT = "float32"

AUDIO_SUFFIXES = {
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".amb"),
    *(".aif", ".aifc", ".aiff", ".au", ".caf", ".snd", ".sph"),
    *(".flac", ".mp3", ".oga", ".ogg", ".opus"),
    *(".3gp", ".aac", ".avi", ".m4a", ".m4v", ".mka", ".mkv", ".mov", ".mp4", ".webm"),
}
"""The suffixes that a directory search matches. A file given by name is identified by its content alone."""
