# finetune_text in two stages: first the new head alone, and then everything.
defaults: [finetune_text]
stages:
  head:  {model.nodes.encoder.frozen: true, optimizer.lr: 5e-4, schedule: constant, trainer.epochs: 1}
  whole: {trainer.max_seconds: 600}
