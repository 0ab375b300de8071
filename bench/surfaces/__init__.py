"""Every surface of Coterie, on a nearly empty store and on a very large one."""
