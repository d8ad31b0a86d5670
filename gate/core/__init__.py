"""Calls, policies, rulings and their lifecycle, for any framework. It imports no LangChain."""
