"""The model loop."""
