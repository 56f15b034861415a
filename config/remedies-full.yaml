# The best three of remedies.yaml at the paper's scale, with the values that were tuned at the small
# one. Task As and baselines are those of reproduction.yaml, and come from the store.
study: remedies-full
seeds: [0]
tuning: ../results/published/tuning
datasets:
  cifar100 start: {source: cifar100}  # a short task B, since diagnostics replay it twice
task_b: {evaluate_first: 20, evaluate_every: 50, watch: 2000}
metrics: {trough_window: 2000, goal: 0.95}
diagnostics: {points: 12, grid: 5}

variants:
  Adam average: {best_of: Adam average, iterations: 2000}
  warm average: {best_of: warm average, iterations: 2000}
  averaging: {best_of: averaging, iterations: 2000}
  Adam weights: {best_of: Adam average, ema: none, iterations: 500}

experiments:
  - {dataset: cifar100, analyses: []}
  - {dataset: cifar10, analyses: [], variants: [Adam average]}
  - {dataset: cifar100 start, analyses: [diagnostics], iterations: 500, variants: []}
