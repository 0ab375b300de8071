"""Sub-agents from the agent files that people already have."""

from coterie.config.agent_files.discovery import AgentFiles
from coterie.config.agent_files.model_choice import ModelChoice, choose_model
from coterie.config.agent_files.roster import Roster

__all__ = ["AgentFiles", "ModelChoice", "Roster", "choose_model"]
