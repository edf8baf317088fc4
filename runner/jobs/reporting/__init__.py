"""What a job shows and logs: the terminal's lines, MLflow's runs, plots and diagnoses."""
