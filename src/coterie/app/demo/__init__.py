"""The demo: the real engine and tools on a scripted model."""
