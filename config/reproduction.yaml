# One seed of the paper's experiments at full scale, published to results/published/paper.
# It shares every task A with paper.yaml, but watches task B instead of scoring every iteration,
# and takes the end of task B as θ₂.
study: paper
seeds: [0]
task_b: {evaluate_first: 20, evaluate_every: 50, watch: 2000}
plots: {panel_size: [3.4, 2.5], font_size: 8, dpi: 200}  # one panel to a column

# Choices that the paper leaves open and that need no new task A. All three are run on the first
# experiment if its start misses the paper's by over 0.03, or its trough by over 0.10.
variants:
  momentum kept: {keep_momentum: true, iterations: 500}
  weight decay: {weight_decay: 5e-4, iterations: 500}
  fp32: {task_b.precision: fp32, iterations: 300}

experiments:
  - {dataset: cifar100, settings: ["50-50*"], variants: []}
  - {dataset: cifar10, settings: ["50-50*"], analyses: [interpolation], variants: []}
  - {dataset: cifar100, settings: ["50-50", "75-25*", "75-25", "10-90*"], iterations: 2000, variants: []}
  - {dataset: cifar100, model: vgg16, settings: ["50-50*", "75-25*"], iterations: 2000, variants: []}
