"""The seeded fault run: a fleet comes and goes while everything around saltgate fails, and one sweep must mend it."""
