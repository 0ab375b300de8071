"""Coterie beside its peers, on a scripted model. Run it with `make bench`."""
