"""Scenarios that run the saltgate binary against a real Salt master."""
