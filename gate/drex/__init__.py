"""The client for Drex, and for any other host of the System One API."""
