"""Performance, accuracy and fault benchmarks. Servers run as real processes on loopback."""
