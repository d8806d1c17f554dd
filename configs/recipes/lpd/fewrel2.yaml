# The paper's settings for FewRel 2.0: train on Wikipedia, test on PubMed.
extends: lpd

finetune:
  steps: 1000
  warmup: 0.3
  dev_every: 100
  prompt_dropout: 0.8
