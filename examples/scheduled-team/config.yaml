agents:
  editor:
    model: anthropic/claude-sonnet-5-6
    description: Writes the morning briefing.
    instructions: Have researcher gather the facts. Write five lines at most.
    home: telegram:123456789 # Your private chat with the bot.
  researcher:
    model: anthropic/claude-sonnet-5-6
    description: Finds facts and their sources.
    permission: read-only
    home: telegram:-1001234567890 # A group that the bot is in.
channels:
  telegram:
    type: telegram
    token_env: TELEGRAM_TOKEN
    allow_from: ["123456789"]
    routes: {"-1001234567890": researcher}
timezone: Europe/London
