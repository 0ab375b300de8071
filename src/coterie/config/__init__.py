"""What the owner writes: config.yaml, .env and agent files."""
