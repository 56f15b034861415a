# The remedies that tuning.yaml found, on five fresh seeds and the test set.
# A remedy holds if it removes 95% of the depth, and matches training from scratch on every seed.
# The three that end highest, of those that remove 95%, go on to the paper's scale.
study: remedies
seeds: [11, 12, 13, 14, 15]
tuning: ../results/published/tuning  # after tuning on your own machine, results/tuning
datasets:
  cifar10: {train_per_class: 1000, test_per_class: 400}
width: 16
stem_stride: 2
augment: false
threads: 1
task_a: {epochs: 30, evaluate_every: 1}
task_b: {iterations: 930, evaluate_first: 0, evaluate_every: 30, watch: 930}
metrics: {trough_window: 930, hold: 100, comparisons: 6}

variants:
  clipping: {best_of: clipping}
  averaging: {best_of: averaging}  # its trained weights are the baseline's
  warm average: {best_of: warm average}
  warm weights: {best_of: warm average, ema: none}
  Adam average: {best_of: Adam average}
  Adam weights: {best_of: Adam average, ema: none}

  old data: {best_of: old data, watch: 0}
  tuned scratch: {best_of: averaged scratch}

experiments:
  - {dataset: cifar10, analyses: [], scratch: true}
