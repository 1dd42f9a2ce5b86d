name: napari-stainshift
display_name: StainShift
categories: [Visualization, IO, Image Processing]
contributions:
  commands:
    - id: napari-stainshift.read
      title: Open a slide, its outlines, a saved heatmap or a workspace
      python_name: stainshift.gui.reader:get_reader
    - id: napari-stainshift.heatmap
      title: Heatmap
      python_name: stainshift.gui.panel.menu:Heatmap
    - id: napari-stainshift.compare
      title: Compare stains
      python_name: stainshift.gui.panel.menu:Compare
    - id: napari-stainshift.adapt
      title: Adapt
      python_name: stainshift.gui.panel.menu:Adapt
    - id: napari-stainshift.review
      title: Review
      python_name: stainshift.gui.panel.menu:Review
    - id: napari-stainshift.cohort
      title: Cohort
      python_name: stainshift.gui.panel.menu:Cohort
    - id: napari-stainshift.train
      title: Train
      python_name: stainshift.gui.panel.menu:Train
    - id: napari-stainshift.paint
      title: Paint
      python_name: stainshift.gui.panel.menu:Paint
    - id: napari-stainshift.sample_lab_a
      title: Synthetic glands, lab A
      python_name: stainshift.gui.samples:lab_a
    - id: napari-stainshift.sample_lab_b
      title: Synthetic glands, lab B
      python_name: stainshift.gui.samples:lab_b
    - id: napari-stainshift.sample_lab_c
      title: Synthetic glands, lab C
      python_name: stainshift.gui.samples:lab_c
    - id: napari-stainshift.sample_cmu_small
      title: Real skin slide, small region
      python_name: stainshift.gui.samples:cmu_small
    - id: napari-stainshift.sample_cmu_whole
      title: Real skin slide, whole
      python_name: stainshift.gui.samples:cmu_whole
  readers:
    - command: napari-stainshift.read
      accepts_directories: true
      filename_patterns:
        ["*.svs", "*.tif", "*.tiff", "*.btf", "*.tf2", "*.tf8", "*.avs", "*.bif", "*.czi", "*.dcm",
         "*.mrxs", "*.ndpi", "*.scn", "*.svslide", "*.vms", "*.vmu", "*.zarr", "*.png", "*.jpg",
         "*.jpeg", "*.qptiff", "*.ptif", "*.ptiff", "*.bigtiff", "*.dicom",
         "*.geojson", "*.xml", "*.stainshift"]
  widgets:
    - command: napari-stainshift.heatmap
      display_name: Heatmap
    - command: napari-stainshift.compare
      display_name: Compare stains
    - command: napari-stainshift.paint
      display_name: Paint
    - command: napari-stainshift.train
      display_name: Train
    - command: napari-stainshift.adapt
      display_name: Adapt
    - command: napari-stainshift.review
      display_name: Review
    - command: napari-stainshift.cohort
      display_name: Cohort
  sample_data:
    - key: lab-a
      command: napari-stainshift.sample_lab_a
      display_name: Synthetic glands, lab A (balanced stain)
    - key: lab-b
      command: napari-stainshift.sample_lab_b
      display_name: Synthetic glands, lab B (pale, pink)
    - key: lab-c
      command: napari-stainshift.sample_lab_c
      display_name: Synthetic glands, lab C (dark, blue)
    - key: cmu-1-small-region
      command: napari-stainshift.sample_cmu_small
      display_name: Real skin slide, small region (downloads 2 MB)
    - key: cmu-1
      command: napari-stainshift.sample_cmu_whole
      display_name: Real skin slide, whole (downloads 178 MB)
