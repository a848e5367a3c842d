site_name: tnreupload
site_description: Learn quantum circuits that turn classical noise into families of quantum states
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2

nav:
  - Overview: index.md
  - Guides:
      - Tutorial: tutorial.md
      - Your own data: your-own-data.md
      - Qiskit: qiskit.md
      - Machine learning: machine-learning.md
      - Using the package from JAX: jax.md
      - Scaling studies: scaling.md
  - Method and results:
      - Method: method.md
      - Performance: performance.md
      - What the studies show: studies.md
      - The paper's results: paper.md
  - Reference:
      - Reading a report: report.md
      - Command line: command-line.md
      - File formats: file-format.md
      - Limits: limits.md
      - API: api.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - tables
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            members_order: source
            merge_init_into_class: true
            inherited_members: true
            separate_signature: true
            show_source: false
            show_bases: false
            filters: ["!^_", "!^(cells|draw_values|compute_features_at|to_traceable_params|gather_rows|compute_observable|of|rotations|contraction_cost|grid_template|with_params|select_noise|series_degree|list_gate_slots|arrange_gates|build_gates|build_gate_grid|create_zero_params|resolve_options|to_coordinates|to_params|compute_features|compute_inputs|decompose_gates|select_layout|get_initial_circuit|get_extensible_circuit|initialize_params|check_initial_model|adapt_to_input_range|list_growth_actions|advice|conventions|array_fields)$"]
