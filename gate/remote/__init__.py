"""The gate in a process of its own, whose calls a server judges and records."""
