# Made from the typed models in stability_gap/config/, by tests/renew.py.
$schema: https://json-schema.org/draft/2020-12/schema
$defs:
  Buffer:
    additionalProperties: false
    description: What a study says of replay. Where tasks differ, a setting without
      a star has a buffer.
    properties:
      size:
        default: 1000
        ge: 0
        le: 10000000
        title: Size
        type: integer
      share:
        default: 0.5
        gt: 0
        lt: 1
        title: Share
        type: number
      homogeneous:
        default: false
        title: Homogeneous
        type: boolean
    title: Buffer
    type: object
  Dataset:
    additionalProperties: false
    properties:
      train_per_class:
        anyOf:
        - ge: 1
          le: 10000000
          type: integer
        - type: 'null'
        default: null
        title: Train Per Class
      test_per_class:
        anyOf:
        - ge: 1
          le: 10000000
          type: integer
        - type: 'null'
        default: null
        title: Test Per Class
      test_share:
        anyOf:
        - gt: 0
          lt: 1
          type: number
        - type: 'null'
        default: null
        title: Test Share
      size:
        anyOf:
        - maxItems: 2
          minItems: 2
          prefixItems:
          - ge: 1
            le: 512
            type: integer
          - ge: 1
            le: 512
            type: integer
          type: array
        - ge: 1
          le: 512
          type: integer
        - type: 'null'
        default: null
        title: Size
      channels:
        anyOf:
        - ge: 1
          le: 10000000
          type: integer
        - type: 'null'
        default: null
        title: Channels
      path:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        title: Path
      source:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        title: Source
      use:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        title: Use
      args:
        anyOf:
        - additionalProperties:
            $ref: '#/$defs/JsonValue'
          type: object
        - type: 'null'
        default: null
        title: Args
      mirror:
        anyOf:
        - pattern: ^(https?|ftp|file)://
          type: string
        - type: 'null'
        default: null
        title: Mirror
      pad:
        anyOf:
        - ge: 0
          le: 512
          type: integer
        - type: 'null'
        default: null
        title: Pad
      flip:
        anyOf:
        - type: boolean
        - type: 'null'
        default: null
        title: Flip
      validation:
        anyOf:
        - ge: 0
          lt: 1
          type: number
        - type: 'null'
        default: null
        title: Validation
    title: Dataset
    type:
    - object
    - string
  Diagnostics:
    additionalProperties: false
    properties:
      points:
        default: 30
        ge: 2
        le: 1001
        title: Points
        type: integer
      samples:
        default: 1024
        ge: 1
        le: 10000000
        title: Samples
        type: integer
      grid:
        default: 13
        ge: 3
        le: 101
        title: Grid
        type: integer
    title: Diagnostics
    type: object
  Experiment:
    additionalProperties: false
    properties:
      dataset:
        title: Dataset
        type: string
      model:
        default: resnet18
        title: Model
        type: string
      settings:
        anyOf:
        - items:
            type: string
          type: array
        - type: string
        default:
        - 50-50*
        minLength: 1
        title: Settings
      scenario:
        default: homogeneous
        title: Scenario
        type: string
      rotations:
        anyOf:
        - items:
            type: number
          type: array
        - type: 'null'
        default: null
        title: Rotations
      seeds:
        anyOf:
        - anyOf:
          - items:
              ge: 0
              lt: 4294967296
              type: integer
            type: array
          - ge: 0
            lt: 4294967296
            type: integer
          maxLength: 1000
          minLength: 1
        - type: 'null'
        default: null
        title: Seeds
      variants:
        anyOf:
        - items:
            type: string
          type: array
        - type: string
        - type: 'null'
        default: null
        title: Variants
      analyses:
        anyOf:
        - items:
            enum:
            - interpolation
            - probe
            - diagnostics
            type: string
          type: array
        - enum:
          - interpolation
          - probe
          - diagnostics
          type: string
        - type: 'null'
        default: null
        title: Analyses
      scratch:
        default: false
        title: Scratch
        type: boolean
      iterations:
        anyOf:
        - ge: 1
          le: 10000000
          type: integer
        - type: 'null'
        default: null
        title: Iterations
    required:
    - dataset
    title: Experiment
    type: object
  Group:
    additionalProperties: false
    description: The optimiser's settings for one part of the network, where they
      are not the recipe's.
    properties:
      lr:
        anyOf:
        - gt: 0
          type: number
        - type: 'null'
        default: null
        title: Lr
      weight_decay:
        anyOf:
        - ge: 0
          type: number
        - type: 'null'
        default: null
        title: Weight Decay
    title: Group
    type: object
  Interpolation:
    additionalProperties: false
    properties:
      points:
        default: 21
        ge: 2
        le: 1001
        title: Points
        type: integer
      batch_norm_batches:
        default: 50
        ge: 1
        le: 10000000
        title: Batch Norm Batches
        type: integer
      final_epochs:
        anyOf:
        - ge: 1
          le: 10000000
          type: integer
        - type: 'null'
        default: null
        title: Final Epochs
      path_points:
        default: 30
        ge: 2
        le: 1001
        title: Path Points
        type: integer
    title: Interpolation
    type: object
  JsonValue: {}
  MethodPlugin:
    additionalProperties: false
    description: A user's `Method`, or one of `METHODS` by its name.
    properties:
      use:
        title: Use
        type: string
      args:
        additionalProperties:
          $ref: '#/$defs/JsonValue'
        title: Args
        type: object
      folder:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        title: Folder
      code:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        title: Code
    required:
    - use
    title: MethodPlugin
    type:
    - object
    - string
  Metrics:
    additionalProperties: false
    description: Windows are in iterations.
    properties:
      trough_window:
        default: 500
        ge: 1
        le: 10000000
        title: Trough Window
        type: integer
      smoothing:
        default: 50
        ge: 1
        le: 10000000
        title: Smoothing
        type: integer
      tolerance:
        default: 0.005
        ge: 0
        lt: 1
        title: Tolerance
        type: number
      hold:
        default: 200
        ge: 0
        le: 10000000
        title: Hold
        type: integer
      worst_window:
        default: 10
        ge: 2
        le: 10000000
        title: Worst Window
        type: integer
      goal:
        default: 0.9
        gt: 0
        le: 1
        title: Goal
        type: number
      comparisons:
        default: 1
        ge: 1
        le: 10000000
        title: Comparisons
        type: integer
    title: Metrics
    type: object
  NetworkPlugin:
    additionalProperties: false
    properties:
      use:
        title: Use
        type: string
      args:
        additionalProperties:
          $ref: '#/$defs/JsonValue'
        title: Args
        type: object
      folder:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        title: Folder
      code:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        title: Code
      fast:
        default: false
        title: Fast
        type: boolean
      normalise:
        anyOf:
        - enum:
          - fit
          - imagenet
          - none
          type: string
        - $ref: '#/$defs/Statistics'
        default: fit
        title: Normalise
      input_size:
        anyOf:
        - maxItems: 2
          minItems: 2
          prefixItems:
          - ge: 1
            le: 1024
            type: integer
          - ge: 1
            le: 1024
            type: integer
          type: array
        - ge: 1
          le: 1024
          type: integer
        - type: 'null'
        default: null
        title: Input Size
      weights:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        title: Weights
      weights_digest:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        title: Weights Digest
    required:
    - use
    title: NetworkPlugin
    type:
    - object
    - string
  Plugin:
    additionalProperties: false
    description: 'A user''s class or function: `package.module.Name` or `file.py:Name`.'
    properties:
      use:
        title: Use
        type: string
      args:
        additionalProperties:
          $ref: '#/$defs/JsonValue'
        title: Args
        type: object
      folder:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        title: Folder
      code:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        title: Code
    required:
    - use
    title: Plugin
    type:
    - object
    - string
  Probe:
    additionalProperties: false
    properties:
      iterations:
        default: 200
        ge: 1
        le: 10000000
        title: Iterations
        type: integer
    title: Probe
    type: object
  SchedulePlugin:
    additionalProperties: false
    properties:
      use:
        title: Use
        type: string
      args:
        additionalProperties:
          $ref: '#/$defs/JsonValue'
        title: Args
        type: object
      folder:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        title: Folder
      code:
        anyOf:
        - type: string
        - type: 'null'
        default: null
        title: Code
      every:
        default: iteration
        enum:
        - iteration
        - epoch
        title: Every
        type: string
    required:
    - use
    title: SchedulePlugin
    type:
    - object
    - string
  Statistics:
    additionalProperties: false
    description: One value for each channel. For images they are on 0..1, as torchvision
      has them.
    properties:
      mean:
        anyOf:
        - items:
            type: number
          type: array
        - type: number
        minLength: 1
        title: Mean
      std:
        anyOf:
        - items:
            gt: 0
            type: number
          type: array
        - gt: 0
          type: number
        title: Std
    required:
    - mean
    - std
    title: Statistics
    type: object
  Style:
    additionalProperties: false
    properties:
      panel_size:
        default:
        - 4.2
        - 3.0
        maxItems: 2
        minItems: 2
        prefixItems:
        - gt: 0
          le: 30
          type: number
        - gt: 0
          le: 30
          type: number
        title: Panel Size
        type: array
      columns:
        default: 2
        ge: 1
        le: 12
        title: Columns
        type: integer
      dpi:
        default: 150
        ge: 1
        le: 1200
        title: Dpi
        type: integer
      font:
        default: DejaVu Sans
        title: Font
        type: string
      font_size:
        default: 9
        gt: 0
        le: 72
        title: Font Size
        type: number
      colors:
        anyOf:
        - items:
            type: string
          type: array
        - type: string
        default:
        - '#0072B2'
        - '#D55E00'
        - '#009E73'
        - '#CC79A7'
        - '#E69F00'
        - '#56B4E9'
        minLength: 1
        title: Colors
      labels:
        additionalProperties:
          type: string
        title: Labels
        type: object
      xlim:
        anyOf:
        - maxItems: 2
          minItems: 2
          prefixItems:
          - type: number
          - type: number
          type: array
        - type: 'null'
        default: null
        title: Xlim
      ylim:
        anyOf:
        - maxItems: 2
          minItems: 2
          prefixItems:
          - type: number
          - type: number
          type: array
        - type: 'null'
        default: null
        title: Ylim
      stamp:
        anyOf:
        - type: boolean
        - type: string
        default: true
        title: Stamp
      split:
        default: validation
        enum:
        - validation
        - test
        title: Split
        type: string
    title: Style
    type: object
  TaskA:
    additionalProperties: false
    properties:
      lr:
        default: 0.01
        gt: 0
        title: Lr
        type: number
      momentum:
        default: 0.9
        ge: 0
        lt: 1
        title: Momentum
        type: number
      weight_decay:
        default: 0.0
        ge: 0
        title: Weight Decay
        type: number
      batch_size:
        default: 64
        ge: 2
        le: 10000000
        title: Batch Size
        type: integer
      optimizer:
        anyOf:
        - $ref: '#/$defs/Plugin'
        - type: 'null'
        default: null
      schedule:
        anyOf:
        - $ref: '#/$defs/SchedulePlugin'
        - type: 'null'
        default: null
      warmup:
        default: 0
        ge: 0
        le: 10000000
        title: Warmup
        type: integer
      anneal:
        default: 0
        ge: 0
        le: 10000000
        title: Anneal
        type: integer
      clip:
        anyOf:
        - gt: 0
          type: number
        - type: 'null'
        default: null
        title: Clip
      freeze:
        anyOf:
        - items:
            type: string
          type: array
        - type: string
        default: []
        title: Freeze
      train_only:
        anyOf:
        - items:
            type: string
          type: array
        - type: string
        default: []
        title: Train Only
      groups:
        additionalProperties:
          $ref: '#/$defs/Group'
        title: Groups
        type: object
      epochs:
        default: 100
        ge: 0
        le: 100000
        title: Epochs
        type: integer
      evaluate_every:
        default: 10
        ge: 1
        le: 10000000
        title: Evaluate Every
        type: integer
    title: TaskA
    type: object
  TaskB:
    additionalProperties: false
    properties:
      lr:
        default: 0.01
        gt: 0
        title: Lr
        type: number
      momentum:
        default: 0.9
        ge: 0
        lt: 1
        title: Momentum
        type: number
      weight_decay:
        default: 0.0
        ge: 0
        title: Weight Decay
        type: number
      batch_size:
        default: 64
        ge: 2
        le: 10000000
        title: Batch Size
        type: integer
      optimizer:
        anyOf:
        - $ref: '#/$defs/Plugin'
        - type: 'null'
        default: null
      schedule:
        anyOf:
        - $ref: '#/$defs/SchedulePlugin'
        - type: 'null'
        default: null
      warmup:
        default: 0
        ge: 0
        le: 10000000
        title: Warmup
        type: integer
      anneal:
        default: 0
        ge: 0
        le: 10000000
        title: Anneal
        type: integer
      clip:
        anyOf:
        - gt: 0
          type: number
        - type: 'null'
        default: null
        title: Clip
      freeze:
        anyOf:
        - items:
            type: string
          type: array
        - type: string
        default: []
        title: Freeze
      train_only:
        anyOf:
        - items:
            type: string
          type: array
        - type: string
        default: []
        title: Train Only
      groups:
        additionalProperties:
          $ref: '#/$defs/Group'
        title: Groups
        type: object
      keep_momentum:
        default: false
        title: Keep Momentum
        type: boolean
      freeze_batch_norm:
        default: false
        title: Freeze Batch Norm
        type: boolean
      ema:
        anyOf:
        - gt: 0
          lt: 1
          type: number
        - type: 'null'
        default: null
        title: Ema
      mix_in:
        default: 0
        ge: 0
        le: 10000000
        title: Mix In
        type: integer
      method:
        anyOf:
        - $ref: '#/$defs/MethodPlugin'
        - type: 'null'
        default: null
      iterations:
        default: 5000
        ge: 1
        le: 10000000
        title: Iterations
        type: integer
      evaluate_first:
        default: 2000
        ge: 0
        le: 10000000
        title: Evaluate First
        type: integer
      evaluate_every:
        default: 25
        ge: 1
        le: 10000000
        title: Evaluate Every
        type: integer
      watch:
        default: 0
        ge: 0
        le: 10000000
        title: Watch
        type: integer
      precision:
        anyOf:
        - enum:
          - auto
          - fp32
          - bf16
          type: string
        - type: 'null'
        default: null
        title: Precision
    title: TaskB
    type: object
additionalProperties: false
properties:
  width:
    default: 64
    ge: 1
    le: 1024
    title: Width
    type: integer
  stem_stride:
    default: 1
    ge: 1
    le: 4
    title: Stem Stride
    type: integer
  batch_norm:
    default: true
    title: Batch Norm
    type: boolean
  models:
    additionalProperties:
      $ref: '#/$defs/NetworkPlugin'
    title: Models
    type: object
  augment:
    anyOf:
    - type: boolean
    - $ref: '#/$defs/Plugin'
    default: true
    title: Augment
  precision:
    default: auto
    enum:
    - auto
    - fp32
    - bf16
    title: Precision
    type: string
  task_a:
    $ref: '#/$defs/TaskA'
    default:
      lr: 0.01
      momentum: 0.9
      weight_decay: 0.0
      batch_size: 64
      optimizer: null
      schedule: null
      warmup: 0
      anneal: 0
      clip: null
      freeze: []
      train_only: []
      groups: {}
      epochs: 100
      evaluate_every: 10
  task_b:
    $ref: '#/$defs/TaskB'
    default:
      lr: 0.01
      momentum: 0.9
      weight_decay: 0.0
      batch_size: 64
      optimizer: null
      schedule: null
      warmup: 0
      anneal: 0
      clip: null
      freeze: []
      train_only: []
      groups: {}
      keep_momentum: false
      freeze_batch_norm: false
      ema: null
      mix_in: 0
      method: null
      iterations: 5000
      evaluate_first: 2000
      evaluate_every: 25
      watch: 0
      precision: null
  replay:
    $ref: '#/$defs/Buffer'
    default:
      size: 1000
      share: 0.5
      homogeneous: false
  study:
    default: study
    title: Study
    type: string
  seeds:
    anyOf:
    - items:
        ge: 0
        lt: 4294967296
        type: integer
      type: array
    - ge: 0
      lt: 4294967296
      type: integer
    default:
    - 0
    - 1
    - 2
    maxLength: 1000
    minLength: 1
    title: Seeds
  datasets:
    additionalProperties:
      $ref: '#/$defs/Dataset'
    title: Datasets
    type: object
  variants:
    additionalProperties:
      additionalProperties:
        $ref: '#/$defs/JsonValue'
      type: object
    title: Variants
    type: object
  sweeps:
    additionalProperties:
      items:
        $ref: '#/$defs/JsonValue'
      type: array
    title: Sweeps
    type: object
  tuning:
    anyOf:
    - type: string
    - type: 'null'
    default: null
    title: Tuning
  experiments:
    anyOf:
    - items:
        $ref: '#/$defs/Experiment'
      type: array
    - $ref: '#/$defs/Experiment'
    minLength: 1
    title: Experiments
  validation:
    default: 0.0
    ge: 0
    lt: 1
    title: Validation
    type: number
  interpolation:
    $ref: '#/$defs/Interpolation'
    default:
      points: 21
      batch_norm_batches: 50
      final_epochs: null
      path_points: 30
  probe:
    $ref: '#/$defs/Probe'
    default:
      iterations: 200
  diagnostics:
    $ref: '#/$defs/Diagnostics'
    default:
      points: 30
      samples: 1024
      grid: 13
  metrics:
    $ref: '#/$defs/Metrics'
    default:
      trough_window: 500
      smoothing: 50
      tolerance: 0.005
      hold: 200
      worst_window: 10
      goal: 0.9
      comparisons: 1
  plots:
    $ref: '#/$defs/Style'
    default:
      panel_size:
      - 4.2
      - 3.0
      columns: 2
      dpi: 150
      font: DejaVu Sans
      font_size: 9.0
      colors:
      - '#0072B2'
      - '#D55E00'
      - '#009E73'
      - '#CC79A7'
      - '#E69F00'
      - '#56B4E9'
      labels: {}
      xlim: null
      ylim: null
      stamp: true
      split: validation
  packages:
    anyOf:
    - items:
        type: string
      type: array
    - type: string
    default: []
    title: Packages
  device:
    default: auto
    enum:
    - auto
    - cpu
    - cuda
    title: Device
    type: string
  threads:
    anyOf:
    - ge: 1
      le: 10000000
      type: integer
    - type: 'null'
    default: null
    title: Threads
  jobs_per_gpu:
    anyOf:
    - ge: 1
      le: 64
      type: integer
    - type: 'null'
    default: null
    title: Jobs Per Gpu
  store:
    default: store
    title: Store
    type: string
  snapshot_seconds:
    default: 60
    gt: 0
    title: Snapshot Seconds
    type: number
required:
- experiments
title: Study
type: object
description: A study file.
