emberjit:
  format: 1
  order: [filter, count]
  random_seed: 7
  random_position: 0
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
    parameters: {backend: emberjit, model_path: filter.cfc79c23.ejstage, md5sum: 0372b3e318f7aecc17977c58ec54f5ea,
      sha256sum: fab425c5c49bae997de244822e1d5faba5aa023bebcfc8fdc08a2b4869cca435, xxh128sum: cfc79c2368679dcc89905a5a0f8bfebc}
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
    parameters: {backend: emberjit, model_path: count.9bd2944e.ejstage, md5sum: c7b58fffb5f825fa307ede073313b9ec,
      sha256sum: 9f47b23b5b00eff20adc78b4e8e19c8d8682a6ad902ca1546116252d1460e587, xxh128sum: 9bd2944ea77b9215033e2761bc6beeb9}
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
