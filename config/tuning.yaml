# Three trials of each remedy and of each reference, on one seed and a validation split.
# remedies.yaml confirms the best of them on the test set, of which this study keeps next to none.
study: tuning
seeds: [0]
datasets:
  cifar10: {train_per_class: 1400, validation: 0.2857, test_per_class: 10}
width: 16
stem_stride: 2
augment: false
threads: 1
task_a: {epochs: 30, evaluate_every: 3}
# Training from scratch takes 4,680 iterations, so task B has just under a fifth.
task_b: {iterations: 930, evaluate_first: 30, evaluate_every: 30}
metrics: {trough_window: 930, hold: 100, goal: 0.95}

variants:
  lower rate: {lr: [0.003, 0.001, 0.0003]}
  warm-up: {warmup: [50, 150, 400]}
  clipping: {clip: [0.3, 1, 3]}
  annealed: {anneal: 930, lr: [0.003, 0.01, 0.03]}
  re-warmed: {warmup: 200, anneal: 930, clip: 1, lr: [0.01, 0.1, 0.3]}
  Adam: {optimizer: torch.optim.Adam, lr: [0.0001, 0.001, 0.01]}
  shrink and perturb: {method: shrink-and-perturb, method.args.shrink: [0.3, 0.6, 0.8]}
  distillation: {method: lwf, method.args.weight: [1, 3, 10]}
  NGM-SGD: {method: "ngm_sgd.py:NGM", method.args.drive: [0.05, 0.2, 0.5]}
  averaging: {ema: [0.97, 0.99, 0.995]}
  fast average: {clip: 1, ema: 0.99, lr: [0.03, 0.1, 0.3]}
  warm average: {warmup: 200, clip: 1, ema: 0.99, lr: [0.1, 0.3, 0.5]}
  decayed average: {warmup: 200, clip: 1, ema: 0.99, lr: 0.3, weight_decay: [0.0001, 0.0002, 0.0005]}
  Adam average: {optimizer: torch.optim.Adam, warmup: 200, ema: 0.99, lr: [0.003, 0.01, 0.03]}

  old data: {reference: control, warmup: 200, clip: 1, ema: 0.99, lr: [0.1, 0.3, 0.5]}
  averaged scratch: &scratch
    {reference: scratch, warmup: 200, clip: 1, ema: 0.99, lr: 0.3, weight_decay: [0, 0.0002, 0.0005]}
  annealed scratch: {<<: *scratch, anneal: 4680, weight_decay: [0.0002, 0.001, 0.003]}

experiments:
  - {dataset: cifar10, analyses: [], scratch: true}
