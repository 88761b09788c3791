emberjit:
  format: 1
  order: [draw, say]
  random_seed: 7
  random_position: 0
models:
  draw:
    inputs: []
    outputs:
    - name: noise
      dtype: uint32
      shape: [4]
      type: tensor
    parameters: {backend: emberjit, model_path: draw.3be03466.ejstage, md5sum: c12fe38afc208a0c3f17750d78175a23,
      sha256sum: 3c40599df81ac3780fe56755b330dcab0cff17bc862126481660cfc2eee1c3e6, xxh128sum: 3be034665a9c67f57808d54f41caa244}
  say:
    inputs:
    - name: noise
      dtype: uint32
      shape: [4]
      type: tensor
    - name: level
      dtype: int32
      shape: []
      type: tensor
    outputs:
    - name: loud
      dtype: int32
      shape: [1]
      type: tensor
    parameters: {backend: emberjit, model_path: say.3e10b357.ejstage, md5sum: 3f2cdb754453354e9ecce6d19d35b421,
      sha256sum: 32c4faf772da7374a708438cd6f12c886ceb183f4fab5ea1665c59d89fc6c454, xxh128sum: 3e10b357041651befda0ead0aa723644}
pipeline:
  data_flow:
    draw/noise: [say/noise]
  feedback_flow: {}
  inputs:
    say: [level]
  outputs:
    say: [loud]
system information: {emberjit version: 0.1.0, python version: 3.11.7, os: Linux}
