"""Random programs, which are compiled and compared with the same text run as plain Python.

- `datatypes` has the types, which all the other parts share.
- `generator` turns a seed into a program: its text, its arrays and the launches to make.
- `model` runs that text in Python, one iteration after another. It does not use emberjit.
- `inputs` fills the arrays for a launch.
- `comparison` compiles the program in several ways, and compares each result with the model's.

test_random_programs.py checks a sample of the seeds, and random_programs.py any range of them.
"""
