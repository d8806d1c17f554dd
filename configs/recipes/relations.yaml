# Our recipe for relations: wide episodes with descriptions, and a threshold for "none".
method: relations
model: google-bert/bert-base-uncased

pretrain:
  steps: null # as many as the epochs take
  epochs: 1
  pairs: 64
  max_length: 64
  temperature: 0.05
  prompt_dropout: 0.6
  blank_rate: 0.7
  mask_rate: 0.15
  lr: 3.0e-5
  warmup: 0.1
  weight_decay: 0.0
  clip: 1.0

finetune:
  steps: 360
  way: 32
  negatives: 11
  max_length: 128
  temperature: 0.05
  threshold: 0.5
  prompt_dropout: 0.4
  description_dropout: 0.3
  phrase_weight: 0.15
  dev_every: 100
  lr: 5.0e-5
  warmup: 0.1
  weight_decay: 0.01
  clip: 1.0
