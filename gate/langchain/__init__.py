"""The gate for LangChain and LangGraph. Every patch and private import of theirs is here."""
