"""Models from Hugging Face, as blocks of ordinary nodes."""
