"""A pytest plugin that runs scikit-learn's tests under `patch_sklearn`."""

import logging.handlers

import fastsvm

fastsvm.patch_sklearn()
log = logging.handlers.BufferingHandler(capacity=10**6)
logging.getLogger("fastsvm").addHandler(log)
logging.getLogger("fastsvm").setLevel(logging.DEBUG)


def pytest_terminal_summary(terminalreporter):
    n_fits = sum(record.msg.endswith("fit ran in fastsvm") for record in log.buffer)
    terminalreporter.write_line(f"fits by fastsvm: {n_fits}")
