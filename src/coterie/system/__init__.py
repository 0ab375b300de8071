"""Small helpers over files, locks, imports and asyncio. They know nothing of Coterie's records."""
