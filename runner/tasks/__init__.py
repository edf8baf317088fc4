"""One module for each task, with a function `run(job, result)`. Only the chosen one is imported."""

TASKS = {
    "train": "train a model (the default)",
    "evaluate": "score a checkpoint",
    "predict": "label the examples in a file",
    "sample": "continue a prompt",
    "isolate": "test nodes on their own",
    "graph": "draw the model",
    "profile": "time each node",
    "export": "write a model that MLflow can serve",
    "ui": "open the MLflow dashboard",
    "sync": "send MLflow what it missed",
}
