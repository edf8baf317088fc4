"""One job: its config, folder and outcome."""
