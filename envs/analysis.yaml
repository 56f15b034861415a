channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - jinja2==3.1.6
      - matplotlib==3.11.2
      - numpy==2.6.0
      - pandas==3.1.2
      - pydantic==2.14.4
      - scipy==1.18.1
