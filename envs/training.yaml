# torch comes from pip: conda's would solve to a CPU build on a login node that has no GPU.
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - torch==2.16.0
      - torchvision==0.29.2
      - numpy==2.6.0
      - pillow==13.1.0
      - pydantic==2.14.4
      - scikit-learn==1.10.0
