# What `kshot demo` runs on the bundled sample: every stage, sized for a laptop.
extends: lpd

output: runs/demo
model: sentence-transformers/all-MiniLM-L6-v2
workers: 2
zero: 2

pretrain:
  steps: 30
  pairs: 16

finetune:
  steps: 60
  episodes: 2
  lr: 1.0e-4
  warmup: 0.1

evaluate:
  way: 5
