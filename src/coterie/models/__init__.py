"""Model providers, retries, fallback chains and prices."""
