"""Limits on what must be held whole, in bytes unless named otherwise."""

MB = 1 << 20

LINE = 16 * MB
JSON = 256 * MB
JSON_DEPTH = 64
XLSX = 512 * MB  # once unzipped
# A gzip file may expand to the larger of these.
GZIP_RATIO = 500
GZIP_FLOOR = 256 * MB
