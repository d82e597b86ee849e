"""What every metric and table shares: inputs and guards, errors, terms, the registry and groups."""
