"""The REST API for people and their scripts."""
