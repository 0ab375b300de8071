agents:
  lead:
    model: anthropic/claude-sonnet-5-6
    permission: read-only # Sub-agents get no more, whatever their files ask for.
    toolsets: [core, delegate]
    instructions: >-
      Give the review to every fitting sub-agent at once. Merge their findings into one list,
      the worst first, each with its file and line.
limits: {usd: 2}
