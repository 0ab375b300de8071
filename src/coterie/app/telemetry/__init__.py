"""Logs, metrics and traces, gathered from outside the parts that they describe."""
