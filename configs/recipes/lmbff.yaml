# LM-BFF (Gao, Fisch and Chen, ACL 2021), at the point of the paper's grid that ranks its prompts.
# Each lmbff/<task> adds a template and label words; so does a recipe for a task of your own.
method: lmbff
model: FacebookAI/roberta-large

prompt:
  max_length: 128

demonstrations:
  sets: 16
  max_length: 128

search:
  generator: google-t5/t5-3b
  vocabulary: 100

finetune:
  steps: 1000
  batch: 8
  dev_every: 100
  lr: 1.0e-5
  warmup: 0.0
  weight_decay: 0.0
  clip: 1.0

# What `kshot tune` searches: the paper's grid, with every point trained to the end.
tune:
  asha: false
  space:
    finetune.batch: [2, 4, 8]
    finetune.lr: [1.0e-5, 2.0e-5, 5.0e-5]
