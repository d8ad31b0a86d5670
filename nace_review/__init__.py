"""Nace Review. Client commands start through this package, so it imports nothing."""
