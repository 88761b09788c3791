# The xxh128sum of the lines below, as exported, is 40f938cd73de9acd6ba838c204ec2a79.
emberjit:
  format: 1
  order: [draw, say]
  random_seed: 7
  random_position: 0
  other_files: {lively.dot: e9e43fb45cf5a2a3659283b8530df3ce}
models:
  draw:
    inputs: []
    outputs:
    - name: noise
      dtype: uint32
      shape: [4]
      type: tensor
    parameters: {backend: emberjit, model_path: draw.c3304642.ejstage, md5sum: 216edef429e80a44609742f1cb09aa89,
      sha256sum: e7fa347eba706530ad4bfbe72386ca5825e95609bc4707747a5ab6702e110067, xxh128sum: c3304642aeb18d7cd02340ed64fc19e7}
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
    parameters: {backend: emberjit, model_path: say.b35f957c.ejstage, md5sum: 7cbbfc17e8506828662bb24cae263bcf,
      sha256sum: d2079f71d4d4947ac50bc151a014aa4a86014c34dcee44ad6542031cd3a8331f, xxh128sum: b35f957cc4cfb4859ca1cf2e67e42e2f}
pipeline:
  data_flow:
    draw/noise: [say/noise]
  feedback_flow: {}
  inputs:
    say: [level]
  outputs:
    say: [loud]
system information: {emberjit version: 0.1.0, python version: 3.11.7, os: Linux}
