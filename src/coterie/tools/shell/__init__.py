"""Running commands, in a sandbox where the machine has one."""
