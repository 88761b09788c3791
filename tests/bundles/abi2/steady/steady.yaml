# The xxh128sum of the lines below, as exported, is 1e3936a37532dd46ba9fd58e235f3efc.
emberjit:
  format: 1
  order: [filter, count]
  random_seed: 7
  random_position: 0
  other_files: {steady.dot: 84ba07f8c09182012be99ff010cd0d14}
  initial_values_xxh128sum: 7cd4608cae89063de295fe739df4a555
models:
  filter:
    inputs:
    - name: x
      dtype: float32
      shape: [8]
      type: tensor
    - name: echo
      dtype: float32
      shape: [8]
      type: tensor
    - name: mean
      dtype: float32
      shape: [8]
      type: tensor
    outputs:
    - name: y
      dtype: float32
      shape: [8]
      type: tensor
    - name: mean_out
      dtype: float32
      shape: [8]
      type: tensor
    parameters: {backend: emberjit, model_path: filter.94c6f2ed.ejstage, md5sum: 55ec5fa5bb18d49b2627a6501bdabece,
      sha256sum: 84e199e29a405bacbd5ed481f6673fda861e1b44b3d7ec6b88ef23a1db4d6f07, xxh128sum: 94c6f2ed2bc64e3fdaa3b4cb5753e209}
  count:
    inputs:
    - name: y
      dtype: float32
      shape: [8]
      type: tensor
    - name: index
      dtype: int32
      shape: [1]
      type: tensor
    outputs:
    - name: sums
      dtype: float64
      shape: [3]
      type: tensor
    - name: one
      dtype: float32
      shape: [1]
      type: tensor
    - name: echo
      dtype: float32
      shape: [8]
      type: tensor
    parameters: {backend: emberjit, model_path: count.8b03474b.ejstage, md5sum: 8ff35a2a3bb78e613c4563eb18c597bf,
      sha256sum: 0769cdc690240b0bc3881c71c10077ee6583939c0af585211cfc864a7ca689a5, xxh128sum: 8b03474b7d34b24b667aecf9b1008fd2}
pipeline:
  data_flow:
    filter/y: [count/y]
  feedback_flow:
    count/echo: [filter/echo]
    filter/mean_out: [filter/mean]
  inputs:
    filter: [x]
    count: [index]
  outputs:
    count: [sums, one, echo]
  initial_values: steady_initial_values.safetensors
system information: {emberjit version: 0.1.0, python version: 3.11.7, os: Linux}
