"""Side-by-side benchmarks of emberjit and its peers. `make bench` runs them."""
