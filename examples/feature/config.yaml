agents:
  lead:
    model: anthropic/claude-sonnet-5-6
    permission: read-only
    delegates_to: [builder, reviewer] # So they keep their own permission.
    toolsets: [core, delegate]
    instructions: >-
      Have builder make the change in a worktree. Then have reviewer check it, with `base` set to
      builder's branch. If it finds faults, give them to builder with the same `base`, and have the
      new branch checked. End with the name of the branch to merge.
  builder:
    model: anthropic/claude-sonnet-5-6
    description: Writes the code and its tests.
    toolsets: [core]
  reviewer:
    model: anthropic/claude-sonnet-5-6
    description: Reads a change and runs its tests.
    toolsets: [core]
    instructions: Change nothing. Report each fault with its file and line, or say that it can merge.
limits: {usd: 5}
