"""The only code that writes into an agent's folder."""
