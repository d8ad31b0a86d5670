"""What an agent's process does for a client of the Agent Server protocol."""
