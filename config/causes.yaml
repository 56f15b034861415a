# What causes the gap, with the data and the task As of remedies.yaml.
study: causes
seeds: [11, 12, 13]
datasets:
  cifar10: {train_per_class: 1000, test_per_class: 400}
width: 16
stem_stride: 2
augment: false
threads: 1
task_a: {epochs: 30, evaluate_every: 1}
task_b: {iterations: 300, evaluate_first: 40, evaluate_every: 20}
diagnostics: {points: 24, grid: 11}
metrics: {hold: 100}
sweeps:
  task_a.epochs: [4, 8, 14]
experiments:
  - {dataset: cifar10, analyses: [diagnostics]}
