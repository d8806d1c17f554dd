# Label prompt dropout (Zhang and Lu, EMNLP 2022), with the paper's settings for FewRel 1.0.
method: lpd
model: google-bert/bert-base-uncased

pretrain:
  steps: null # as many as the epochs take
  epochs: 20
  pairs: 64 # the authors contrast 64 pairs at a time; raise this to fill your GPUs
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
  steps: 10000
  episodes: 4
  way: 10
  shot: 1
  queries: 1
  max_length: 128
  prompt_dropout: 0.4
  vector_dropout: 0.5
  dev_every: 500
  lr: 2.0e-5
  warmup: 0.03
  weight_decay: 0.01
  clip: 50.0 # ours: unclipped, the first steps' huge gradients slow Adam for the whole run
