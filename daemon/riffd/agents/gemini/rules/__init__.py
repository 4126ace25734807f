"""One file for each kind of damage in Gemini CLI's transcripts."""
