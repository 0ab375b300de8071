"""Every view."""
