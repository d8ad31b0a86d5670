"""What is kept for clients of the Agent Server protocol: their runs, and the events of each."""
