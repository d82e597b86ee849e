"""Other engines' SQL. sqlglot reads it, `spelling` translates what the text settles, and `typed` what needs types."""
