"""Tools that reach other members and Coterie's own records."""
