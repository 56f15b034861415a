channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - pydantic==2.14.4
      - tensorboard==2.22.0
