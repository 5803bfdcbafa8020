"""The experiments of both works.

Each module has `run(output_directory, size="quick", seeds=None, n_jobs=None, progress=True)`, which
writes its figures and numbers into that directory and returns a summary to print.
"""
