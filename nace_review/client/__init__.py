"""The commands that talk to a server over HTTP. They import no Django, so they start at once."""
