"""The documented input limits. Values outside them are rejected before processing starts."""

MAX_CHANNELS = 16
"""The maximum number of channels separated jointly. A file may have more, if `--channels` selects a subset."""
MAX_SOURCES = 16
SENSOR_METHODS = ("fastica", "infomax")
MAX_SENSOR_CHANNELS = 256
"""The limit on the channels and the sources of `SENSOR_METHODS`, which also accept any sample rate."""
MAX_RECORDERS = 64
MIN_RATE_HZ = 1_000
MAX_RATE_HZ = 384_000
MIN_DURATION_SECONDS = 0.5
MIN_FFT_SIZE = 16
MAX_FFT_SIZE = 2**19
MAX_OVERLAP = 32
"""The maximum number of frames that cover one sample: fft_size / hop."""
MAX_BASES = 200
MAX_ITERATIONS = 100_000
MAX_THREADS = 256
MAX_MEMORY_BYTES = 8 * 2**30
"""The limit on the estimated memory use of one separation."""
MAX_POSITIONS = 1024
MAX_POSITIONS_BYTES = 100_000
"""Below the field size limit of the csv module, so that no line can exceed that."""
MAX_RTTM_BYTES = 32_000_000
MAX_BASELINE_BYTES = 64_000_000
MAX_FILTERS_BYTES = 1_000_000_000
MAX_MODEL_BYTES = 1_000_000_000
"""The limit on a model file, and on its decompressed content."""
