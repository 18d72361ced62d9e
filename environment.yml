# The tested set. `./run` builds it, and takes PyTorch's CUDA build instead on a machine with an NVIDIA GPU.
name: tmjlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - setuptools>=77
  - sqlite>=3.53  # otherwise the solver takes a release from 2020, whose library overwrites the one that Python needs
  # Engines
  - fenics-dolfinx=0.11
  - petsc 3.25.* real*
  - scikit-sparse=0.5
  - python-gmsh=4.15
  - pytorch 2.13.* cpu*
  - pyvista=0.49
  - vtk=9.7
  - mesalib=26  # renders without a display
  - simpleitk=2.5
  - ezc3d=1.7
  # Numerics and statistics
  - numpy=2.5
  - scipy=1.18
  - numba=0.68
  - sympy=1.14
  - pandas=3.0
  - statsmodels=0.15
  - scikit-learn=1.9
  # Files, workers and the interface
  - charset-normalizer=3.5
  - filelock=4
  - jinja2=3.1
  - loky=3.5
  - matplotlib-base=3.11
  - openpyxl=3.1
  - pillow=12
  - pydantic=2.14
  - rich=15
  - safetensors=0.8
  - threadpoolctl=3.7
  - typer=0.27
  # Tests and benchmarks
  - calculix=2.23
  - hypothesis=6
  - mypy=1.20
  - pytest=9.1
  - pytest-xdist=3.8
  - ruff=0.16
  - pip:
      - opensim==4.6  # the makers' wheel: conda-forge's build holds dolfinx back at 0.8
      - captum==0.9.*
      - numpy-stl==4.1.*
      - import-linter==2.*
