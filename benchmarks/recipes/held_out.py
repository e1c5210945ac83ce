"""The LibriSpeech talkers that benchmarks/word_error_rate.py tests on, and that no training data may contain."""

HELD_OUT_TALKERS = ("118", "163", "332", "1737", "1867", "1898", "2136", "3242")
