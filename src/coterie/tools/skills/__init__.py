"""Skills: folders with a SKILL.md, in the Agent Skills format."""
