"""Measures a judge on labelled calls, and fits a better one."""
