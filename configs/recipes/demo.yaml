# What `kshot demo` runs on the bundled sample: every stage, sized for a laptop.
extends: relations

output: runs/demo
model: sentence-transformers/all-MiniLM-L6-v2
workers: 2
zero: 2

pretrain:
  steps: 20
  pairs: 16

finetune:
  steps: 80
  way: 12
  negatives: 12
  lr: 1.5e-4

evaluate:
  way: 5
