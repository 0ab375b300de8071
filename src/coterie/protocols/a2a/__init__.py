"""The Agent2Agent protocol, both ways.

The SDK is slow to import. The entry points (`routes`, `services`, `executor`, `toolset`) do
without it, and load what needs it on first use.
"""
