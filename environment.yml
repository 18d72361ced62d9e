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
  - torchvision 0.28.* cpu*
  - torchmetrics=1.9
  - einops=0.8
  - pyvista=0.49
  - vtk=9.7
  - mesalib=26  # renders without a display
  - simpleitk=2.5
  - pydicom=3.0
  - ezc3d=1.7
  # Numerics and statistics
  - numpy=2.5
  - scipy=1.18
  - numba=0.68
  - sympy=1.14
  - pandas=3.0
  - statsmodels=0.15
  - scikit-learn=1.9
  - scikit-image=0.26
  - salib=1.5
  # Files, workers and the interface
  - charset-normalizer=3.5
  - distributed=2026.8
  - filelock=4
  - jinja2=3.1
  - matplotlib-base=3.11
  - openpyxl=3.1
  - pillow=12
  - pydantic=2.14
  - rich=15
  - safetensors=0.8
  - threadpoolctl=3.7
  - typer=0.27
  # Notebooks
  - ipykernel=7
  - ipywidgets=8
  - jupyterlab=4
  # Tests and benchmarks
  - calculix=2.23
  - firefox
  - geckodriver
  - gtk3  # Firefox needs it even when headless, and its package does not ask for it
  - hypothesis=6
  - mypy=1.20
  - nbclient=0.11
  - pytest=9.1
  - pytest-xdist=3.8
  - ruff=0.16
  - selenium=4
  - pip:
      - opensim==4.6  # the makers' wheel: conda-forge's build holds dolfinx back at 0.8
      - captum==0.9.*
      - diffusers==0.44.*
      - monai==1.6.*
      - timm==1.0.*
      - transformers==5.27.*
      - numpy-stl==4.1.*
      - import-linter==2.*
