"""The LangGraph Agent Server protocol, as an adapter over threads, runs and the ledger."""
