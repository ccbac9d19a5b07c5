"""Scenarios: their schema, and how files and overrides become one."""
