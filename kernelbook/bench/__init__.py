"""Timings beside peers and beside this machine's limits: what `kernelbook bench` runs.

    suite      what a suite of rows is, and what a row reports
    contest    checking and timing one piece of work against its rivals
    running    choosing rows, and running each suite in a process of its own
    report     tables, Markdown and JSON
    ggml       the peer that needs ctypes

Every other module is a suite. `running.SUITES` lists them.
"""
