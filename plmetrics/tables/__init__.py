"""The tables behind `df.eval`, each a lazy plan."""

import plmetrics.metrics  # noqa: F401  (tables look metrics up by name)
