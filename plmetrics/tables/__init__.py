"""The tables behind `df.eval`, each a lazy plan."""
