"""What every metric shares: inputs and guards, terms, the registry, groups and bins."""
