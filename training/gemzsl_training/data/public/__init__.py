"""Readers of the public benchmarks: CUB, AWA2, SUN and aPY."""
