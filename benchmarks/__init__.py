"""The commands behind docs/results.md. Run each from the checkout's root: python -m benchmarks.NAME"""
