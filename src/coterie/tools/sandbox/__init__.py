"""What a confined program can see of this machine, and the programs that confine it."""
