"""Builds and wires everything."""
