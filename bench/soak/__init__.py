"""Mixed work on a real server that is killed, refused and cut off at random."""
